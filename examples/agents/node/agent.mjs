// An agent on the official MCP SDK. It is started for each of the user's turns, and is given the
// conversation so far on standard input, so it keeps nothing itself.
import { json } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import OpenAI from "openai";

const TRY_AGAIN = 75;
const STOP_THE_RUN = 78;

const model = process.env.OPENAI_MODEL;
const conversation = await json(process.stdin);
const mcp = new Client({ name: "example", version: "1.0.0" });
await mcp.connect(new StreamableHTTPClientTransport(new URL(process.env.EVERYRUN_MCP_URL)));

async function answer() {
  const openai = new OpenAI(); // Reads OPENAI_BASE_URL and OPENAI_API_KEY.
  const tools = (await mcp.listTools()).tools.map(({ name, description, inputSchema }) => ({
    type: "function",
    function: { name, description, parameters: inputSchema },
  }));
  const messages = [{ role: "system", content: conversation.instructions }, ...conversation.messages];
  const usage = [];
  while (true) {
    const completion = await openai.chat.completions.create({ model, messages, tools });
    const { message } = completion.choices[0];
    usage.push(completion.usage);
    messages.push(message);
    if (!message.tool_calls?.length) return { reply: message.content, steps: messages, usage, model };
    for (const { id, function: call } of message.tool_calls) {
      const result = await mcp.callTool({ name: call.name, arguments: JSON.parse(call.arguments) });
      const content = result.content.map((part) => part.text).join("\n");
      messages.push({ role: "tool", tool_call_id: id, content });
    }
  }
}

if (!model || !process.env.OPENAI_API_KEY) {
  console.error("Set OPENAI_MODEL and OPENAI_API_KEY.");
  process.exit(STOP_THE_RUN);
}
try {
  console.log(JSON.stringify(await answer()));
} catch (error) {
  const refused = [401, 403, 404].includes(error.status) || error.code === "insufficient_quota";
  const busy = error instanceof OpenAI.APIConnectionError || error.status === 429 || error.status >= 500;
  if (!(error instanceof OpenAI.APIError && (refused || busy))) throw error; // This fails the trial.
  console.error(error.message);
  console.log(JSON.stringify({ retry_after: error.headers?.get("retry-after") }));
  process.exitCode = refused ? STOP_THE_RUN : TRY_AGAIN;
} finally {
  await mcp.close();
}
