// Talk to the server.

const TOKEN = "stream-nb access token";
const PATIENCE_MS = 20_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => TOKEN in sessionStorage;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/** Get a path under `api/`, or post an event to it. */
export async function ask(path, event) {
  const response = await fetch(`api/${path}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...(event && { method: "POST", body: JSON.stringify(event) }),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}

export const why = (error) =>
  error instanceof Refused ? error.message : "the server does not answer";

/** Run one `task` at a time. However many calls come meanwhile, it runs once more after. */
export function singly(task) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } finally {
      running = false;
    }
  };
}
