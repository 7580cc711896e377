// One page's AG-UI client. Each line in is a run to make, and each line out is what the page holds afterwards.
const { createInterface } = require("node:readline");
const { HttpAgent } = require("@ag-ui/client");

async function main() {
  let agent;
  for await (const line of createInterface({ input: process.stdin })) {
    const { open, add, ...parameters } = JSON.parse(line);
    if (open) agent = new HttpAgent(open);
    agent.addMessages(add);
    const heard = { warnings: [] };
    console.warn = (...words) => heard.warnings.push(words.join(" "));
    await agent
      .runAgent(parameters, {
        onRunFinishedEvent: ({ event }) => void (heard.end = event),
        onRunErrorEvent: ({ event }) => void (heard.error = event.message),
      })
      .catch((error) => (heard.error = String(error)));
    const { messages, state, pendingInterrupts: interrupts } = agent;
    console.log(JSON.stringify({ ...heard, messages, state, interrupts }));
  }
}

main();
