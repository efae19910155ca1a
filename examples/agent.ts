// An agent that uses Prefixledger over REST alone. It needs Node 22.18 or later, and no packages.
//
//   node examples/agent.ts NAME_OR_VERSION_ID "A question" '{"shop": "Tea Corner"}'
//
// It reads PREFIXLEDGER_URL, PREFIXLEDGER_TOKEN, ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL.
import { readFile, rename, rm, writeFile } from "node:fs/promises";

type Copy = { id: string; release?: number; document: any; request: any };
class Refusal extends Error {}

const env = process.env;
const environment = env.PREFIXLEDGER_ENVIRONMENT ?? "production";

function registry(path: string, body?: string): Promise<Response> {
  return fetch(`${env.PREFIXLEDGER_URL}/api/v1${path}`, {
    method: body ? "POST" : "GET",
    body,
    headers: { Authorization: `Bearer ${env.PREFIXLEDGER_TOKEN}` },
    redirect: "error",
    signal: AbortSignal.timeout(5000),
  });
}

// JavaScript moves keys such as "10" to the front of an object, which would change the prompt.
// So they wear a mask while they are in here.
const STRING = /"(?:[^"\\]|\\.)*"\s*:?/g;
const mask = (json: string) => json.replace(STRING, (s) => s.replace(/^"(\d+"\s*:)$/, '"\\u0000$1'));
const unmask = (json: string) => json.replace(STRING, (s) => s.replace(/^"\\u0000(\d+":)$/, '"$1'));

async function download(target: string): Promise<Copy> {
  const pinned = /^[0-9a-f]{64}$/.test(target);
  const answer = await registry(
    pinned
      ? `/versions/${target}?api=anthropic&environment=${environment}`
      : `/prefixes/${encodeURIComponent(target)}/environments/${environment}?api=anthropic`,
  );
  const body = JSON.parse(mask(await answer.text()));
  if (body.code === "token_expired") throw new Error(body.detail); // The last good copy stays.
  if ([400, 401, 403, 404].includes(answer.status) && body.detail) throw new Refusal(body.detail);
  if (!body.request || (pinned ? body.id : body.prefix) !== target) throw new Error("Bad answer");
  const replacement = answer.headers.get("Prefixledger-Replaced-By");
  if (replacement) return download(replacement); // The pinned version was rolled back.
  return { ...body, release: Number(answer.headers.get("Prefixledger-Release")) || undefined };
}

// What the registry serves or, while it is failing, the last good copy.
async function get(target: string): Promise<Copy> {
  const file = `.prefixledger-${encodeURIComponent(target)}-${environment}.json`;
  try {
    const copy = await download(target);
    await writeFile(`${file}.${process.pid}`, JSON.stringify(copy), { mode: 0o600 })
      .then(() => rename(`${file}.${process.pid}`, file))
      .catch(console.warn);
    return copy;
  } catch (error) {
    if (error instanceof Refusal) await rm(file, { force: true });
    const saved = await readFile(file, "utf8").catch(() => Promise.reject(error));
    console.warn(`Using the last good copy. ${error}`);
    return JSON.parse(saved);
  }
}

// Fills declared slots, once, and puts the question between the prefix and the tail.
function build({ document, request }: Copy, question: string, values: Record<string, string>) {
  if ((document.syntax ?? "mustache") !== "mustache" || request.tools?.some((t: any) => t.slot))
    throw new Error("This example fills {{slots}} in text only.");
  const fill = (slot: string, name: string) => {
    if (!Object.hasOwn(document.variables ?? {}, name)) return slot;
    if (!Object.hasOwn(values, name)) throw new Error(`The variable ${name} needs a value.`);
    return values[name];
  };
  const body = JSON.parse(JSON.stringify(request), (_, value) =>
    typeof value === "string" ? value.replace(/\{\{[ \t]*([^\s{}]+)[ \t]*\}\}/g, fill) : value,
  );
  const tail = document.tail ? [body.messages.pop()] : [];
  body.messages.push({ role: "user", content: question }, ...tail);
  return unmask(JSON.stringify({ max_tokens: 500, ...body }));
}

const [target, question, variables = "{}"] = process.argv.slice(2);
const copy = await get(target);
const answer = await fetch(`${env.ANTHROPIC_BASE_URL ?? "https://api.anthropic.com"}/v1/messages`, {
  method: "POST",
  headers: {
    "x-api-key": env.ANTHROPIC_API_KEY ?? "",
    "anthropic-version": "2023-06-01",
    "content-type": "application/json",
  },
  body: build(copy, question, { now: new Date().toISOString(), ...JSON.parse(variables) }),
});
if (!answer.ok) throw new Error(await answer.text());
const { id, model, usage, content } = await answer.json();
for (const block of content) {
  if (block.type === "text") console.log(block.text);
  // A real agent would run the tool and send its result back.
  if (block.type === "tool_use") console.log(`Tool call: ${block.name} ${JSON.stringify(block.input)}`);
}

// Only the counts are reported, and a failure to report never fails the call.
const event = { id, model, usage, version: copy.id, release: copy.release, environment };
const receipt = await registry("/usage", JSON.stringify([event])).catch(() => undefined);
if (!receipt?.ok) console.warn("The usage was not reported.");
