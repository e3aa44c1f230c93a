// Takes BullMQ's jobs, and does nothing with them or forwards them. node:http is faster than fetch.
import { Agent, request } from "node:http";
import { Worker } from "bullmq";
import Redis from "ioredis";

const [redisPort, url] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

const forward = (job) =>
  new Promise((resolve, reject) => {
    const headers = { "Content-Type": "application/json", "X-GitHub-Event": job.name, "X-GitHub-Delivery": job.id };
    request(url, { method: "POST", agent, headers }, (response) => {
      response.resume().on("end", response.statusCode === 200 ? resolve : reject);
    })
      .on("error", reject)
      .end(JSON.stringify(job.data));
  });

const connection = new Redis(Number(redisPort), "127.0.0.1", { maxRetriesPerRequest: null });
new Worker("hooks", url ? forward : async () => {}, { connection, concurrency: 64 });
