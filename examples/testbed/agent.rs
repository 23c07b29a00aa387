//! Takes orders over HTTP, which tests send through the API server's proxy.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::post,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::{Mutex, oneshot},
    task::JoinHandle,
};

use super::{
    flow::{Flow, Tally},
    load::{self, Pool},
    node, stress,
};

/// As a balancer does, a flow keeps its idle connections for a while after its last request.
const POOL_LINGERS: Duration = Duration::from_secs(20);

type Flows = Arc<Mutex<HashMap<String, (oneshot::Sender<()>, JoinHandle<Tally>, Pool)>>>;

pub async fn serve() -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let router = Router::new()
        .route("/start/{name}", post(start))
        .route("/stop/{name}", post(stop))
        .route("/flood", post(flood))
        .route("/pin", post(async |Json(which)| Json(node::pin(&which))))
        .route("/signal", post(async |Json(order)| Json(node::signal(order))))
        .route("/usage", post(async |Json(which)| Json(node::usage(&which))))
        .with_state(Flows::default());
    tokio::select! {
        served = axum::serve(TcpListener::bind("0.0.0.0:8080").await?, router) => served?,
        _ = terminate.recv() => {}
    }
    Ok(())
}

async fn start(
    State(flows): State<Flows>,
    Path(name): Path<String>,
    Json(flow): Json<Flow>,
) -> Json<()> {
    let ((stop, stopped), pool) = (oneshot::channel(), Pool::default());
    flows
        .lock()
        .await
        .insert(name, (stop, tokio::spawn(load::run(flow, pool.clone(), stopped)), pool));
    Json(())
}

async fn flood(Json((flow, seconds)): Json<(Flow, f64)>) -> Json<Result<f64, String>> {
    Json(stress::flood(flow, seconds).await.map_err(|error| format!("{error:#}")))
}

async fn stop(State(flows): State<Flows>, Path(name): Path<String>) -> Json<Option<Tally>> {
    let Some((stop, running, pool)) = flows.lock().await.remove(&name) else { return Json(None) };
    let _ = stop.send(());
    tokio::spawn(async move {
        tokio::time::sleep(POOL_LINGERS).await;
        drop(pool);
    });
    Json(running.await.ok())
}
