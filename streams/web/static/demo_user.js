// The user of the "Try it" page. Its events go through Kafka like those of any other user.

import { encodePath, sleep } from "./api.js";

const TIMEOUT_MILLISECONDS = 30_000;
const STORAGE_KEY = "forebay-shopper";

export class DemoUser {
  constructor(api) {
    const [random] = crypto.getRandomValues(new Uint32Array(1));
    this.api = api;
    this.id = sessionStorage[STORAGE_KEY] ??= `try-${random.toString(36)}`;
  }

  fetchList() {
    return this.api.get(encodePath`v1/users/${this.id}/recommendations`);
  }

  /** Posts `event`. Returns the first list that reflects it, and the latency in seconds. */
  async sendEvent(event) {
    const { as_of: previousAsOf } = await this.fetchList();
    const startTime = performance.now();
    await this.api.postEvent({ user: this.id, ...event });
    for (let elapsed = 0; elapsed < TIMEOUT_MILLISECONDS; await sleep(5 + elapsed / 10)) {
      const list = await this.fetchList();
      elapsed = performance.now() - startTime;
      const isApplied = event.type === "forget" ? list.as_of === null : list.as_of !== previousAsOf;
      if (isApplied) return { list, seconds: elapsed / 1000 };
    }
    throw new Error("Kafka has the event, but the list has not. See the lag in the overview.");
  }
}
