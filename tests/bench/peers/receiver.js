// @octokit/webhooks verifies, and answers once BullMQ has the job in Redis.
import { createServer } from "node:http";
import { Webhooks, createNodeMiddleware } from "@octokit/webhooks";
import { Queue } from "bullmq";
import Redis from "ioredis";

const [port, redisPort, secret] = process.argv.slice(2);
const queue = new Queue("hooks", { connection: new Redis(Number(redisPort), "127.0.0.1") });
const webhooks = new Webhooks({ secret });
webhooks.onAny(({ id, name, payload }) => queue.add(name, payload, { jobId: id }));
const receive = createNodeMiddleware(webhooks, { path: "/hooks/github" });

createServer(async (request, response) => {
  if (request.url === "/counts") response.end(JSON.stringify(await queue.getJobCounts()));
  else receive(request, response);
}).listen(Number(port), "127.0.0.1");
