/** The server answered with an error status. Any other error means that it was not reached. */
export class ApiError extends Error {}

export async function fetchJson(path, method = "GET", body = undefined) {
  const isRawBody = body === undefined || body instanceof Blob;
  const headers = { "X-Studio": "1", ...(isRawBody ? {} : { "Content-Type": "application/json" }) };
  const response = await fetch(path, { method, headers, body: isRawBody ? body : JSON.stringify(body) });
  const payload = await response.json();
  if (!response.ok) throw new ApiError(payload.message ?? `The studio refused that, with status ${response.status}.`);
  return payload;
}

export const UNREACHABLE_MESSAGE = "The studio does not answer. Start it again, and leave this page open.";
export const formatError = (error) => (error instanceof ApiError ? error.message : UNREACHABLE_MESSAGE);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const buildFileQuery = (file) => `?file=${encodeURIComponent(file.name)}`;
