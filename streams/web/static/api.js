// HTTP client for the worker. URLs are relative, so the view also works behind a proxy's prefix.

const WARNING_DELAY_MILLISECONDS = 3000;
const TIMEOUT_MILLISECONDS = 15000;
const NO_RESPONSE_MESSAGE = "the worker does not answer";

const warningBanner = document.getElementById("connection-warning");

export class ApiError extends Error {
  constructor(status, body) {
    super(body.error);
    Object.assign(this, { status, body });
  }
}

/** A template tag that percent-encodes the interpolated ids. */
export const encodePath = (strings, ...ids) => String.raw(strings, ...ids.map(encodeURIComponent));

export function encodeQuery(params) {
  const entries = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Sends the requests of one page. `signal` aborts them on navigation. */
export class ApiClient {
  /** Keyed by request, so that the success of one does not hide the failure of another. */
  #warnings = new Map();

  constructor(signal) {
    this.signal = signal;
    warningBanner.hidden = true;
  }

  /** Retries during a rebalance or a restart, and shows a warning meanwhile. */
  get(route, params = {}) {
    const isTransient = (error) => !(error instanceof ApiError) || error.status === 503;
    return this.#getWithRetries(route + encodeQuery(params), isTransient);
  }

  /** Passes each response body to `onResponse` while the page is visible. Retries every error. */
  async pollRoute(route, intervalMilliseconds, onResponse) {
    while (!this.signal.aborted) {
      await sleep(intervalMilliseconds);
      if (!document.hidden) onResponse(await this.#getWithRetries(route, () => true));
    }
  }

  postEvent(event) {
    return this.sendJson("POST", "v1/events", event);
  }

  /** Does not retry. Resolves to null for a 204 response. */
  sendJson(method, route, body) {
    return this.#sendRequest(route, { method, body: JSON.stringify(body) });
  }

  async #getWithRetries(relativeUrl, shouldRetry) {
    const requestKey = Symbol();
    try {
      for (;;) {
        try {
          return await this.#sendRequest(relativeUrl);
        } catch (error) {
          if (this.signal.aborted || !shouldRetry(error)) throw error;
          const cause = error instanceof ApiError ? error.message : NO_RESPONSE_MESSAGE;
          this.#setWarning(requestKey, `Trying again: ${cause}.`);
          await sleep(1000);
        }
      }
    } finally {
      this.#setWarning(requestKey, null);
    }
  }

  /** While a warning is visible, the style sheet grays out the page. */
  #setWarning(requestKey, text) {
    if (this.signal.aborted) return;
    if (text) this.#warnings.set(requestKey, text);
    else this.#warnings.delete(requestKey);
    warningBanner.textContent = this.#warnings.values().next().value ?? "";
    warningBanner.hidden = !this.#warnings.size;
  }

  async #sendRequest(relativeUrl, options = {}) {
    // The base omits any credentials in the page's URL, because fetch rejects a URL that has them.
    const url = new URL(relativeUrl, location.origin + location.pathname);
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(TIMEOUT_MILLISECONDS)]);
    const warning = `Waiting: ${NO_RESPONSE_MESSAGE}. What this page shows may be stale.`;
    const timer = setTimeout(() => this.#setWarning(signal, warning), WARNING_DELAY_MILLISECONDS);
    try {
      const response = await fetch(url, { ...options, signal });
      const body = response.status === 204 ? null : await response.json();
      if (!response.ok) throw new ApiError(response.status, body);
      return body;
    } catch (error) {
      throw signal.aborted && !this.signal.aborted ? new Error(NO_RESPONSE_MESSAGE) : error;
    } finally {
      clearTimeout(timer);
      this.#setWarning(signal, null);
    }
  }
}
