// Synchronises the page with its project. Requests are sent one at a time, in order, and retried until they arrive.
import { fetchJson, formatError, buildFileQuery, sleep, ApiError, UNREACHABLE_MESSAGE } from "./server.js";

export const API = `/api${location.pathname}`;
export const connection = { state: null, pendingCount: 0, pendingSince: 0, errorMessage: "", wasRefused: false, isReachable: true, onchange() {} };
let [queue, requestCount] = [Promise.resolve(), 0];

function storeState(state) {
  // A refusal that a running job caused is over when the job is.
  if (connection.state?.job && !state.job) Object.assign(connection, { errorMessage: "", wasRefused: false });
  Object.assign(connection, { state, isReachable: true });
}

async function sendWithRetry(request) {
  for (;;) {
    try {
      storeState(await request());
      return true;
    } catch (error) {
      connection.isReachable = error instanceof ApiError;
      if (connection.isReachable) Object.assign(connection, { errorMessage: error.message, wasRefused: true });
      connection.onchange();
      if (connection.isReachable) return false;
      await sleep(700);
    }
  }
}

/** Resolves to whether the server accepted the request. */
function enqueueRequest(request) {
  if (!connection.pendingCount++) connection.pendingSince = Date.now();
  requestCount++;
  Object.assign(connection, { errorMessage: "", wasRefused: false });
  connection.onchange();
  queue = queue.then(() => sendWithRetry(request)).finally(() => {
    connection.pendingCount--;
    connection.onchange();
  });
  return queue;
}

export function sendAction(action) {
  const id = crypto.randomUUID();
  return enqueueRequest(() => fetchJson(API, "POST", { id, edit: connection.state.edit, ...action }));
}

export function uploadFile(role, file) {
  const id = crypto.randomUUID();
  return enqueueRequest(() => fetchJson(`${API}/${role}${buildFileQuery(file)}&id=${id}`, "POST", file));
}

/** Resolves once no request is pending, and with `jobs` once no job is running. */
export async function waitUntilIdle({ jobs = false } = {}) {
  while (connection.pendingCount || (jobs && connection.state.job)) await sleep(30);
}

export const getErrorMessage = () => (connection.isReachable ? connection.errorMessage : UNREACHABLE_MESSAGE);

export async function pollState() {
  for (;;) {
    const countBefore = requestCount;
    try {
      const state = connection.pendingCount ? null : await fetchJson(API);
      if (state && countBefore === requestCount) storeState(state);
    } catch (error) {
      connection.isReachable = error instanceof ApiError;
      if (connection.isReachable) connection.errorMessage = formatError(error);
    }
    connection.onchange();
    for (let tick = 0; tick < (connection.state?.job ? 1 : 8); tick++) await sleep(60);
  }
}

addEventListener("beforeunload", (event) => connection.pendingCount && event.preventDefault());
