// Talk to the server.

const TOKEN = "stream-nb access token";
const PATIENCE_MS = 20_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const heldToken = () => sessionStorage.getItem(TOKEN);
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/** A page keeps to one tenant for as long as it is open: that of its address, or else its server's. */
export let tenant = new URLSearchParams(location.search).get("tenant")?.trim() || null;
export const keepTenant = (scope) => (tenant = scope);

/** Get a path under `api/`, or post some JSON to it. */
export async function ask(path, body) {
  const url = new URL(`api/${path}`, location);
  if (tenant) url.searchParams.set("scope", tenant);
  const response = await fetch(url, {
    headers: {
      ...(heldToken() && { Authorization: `Bearer ${heldToken()}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...(body && { method: "POST", body }),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}

export const why = (error) =>
  error instanceof Refused ? error.message : "the server does not answer";

/** Run one `task` at a time. However many calls come meanwhile, it runs once more after. */
export function singly(task) {
  let running = null;
  let wanted = false;
  const run = async () => {
    while (wanted) {
      wanted = false;
      await task();
    }
    running = null;
  };
  return () => {
    wanted = true;
    running ??= run().catch((error) => {
      running = null;
      throw error;
    });
    return running;
  };
}
