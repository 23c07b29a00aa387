// Answers every request after 20 ms, on $PORT (8080), and loses none when it shuts down.

import { createServer } from "node:http";
import { Shutdown } from "lameduck";

const shutdown = new Shutdown();
const server = createServer({ noDelay: true, keepAliveTimeout: 0 }, (_request, response) => {
  setTimeout(() => response.end("hello\n"), 20);
});
shutdown.client("http").manage(server);
server.listen(Number(process.env.PORT ?? 8080), "0.0.0.0");

await shutdown.finished();
// Left to end by itself, Node drops its handlers while a SIGTERM may still be on its way.
process.exit();
