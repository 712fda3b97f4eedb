"""Page load times of the web view in headless Chromium, on a small and a large deployment."""

import shutil
import statistics
from collections.abc import Iterator

from playwright.sync_api import Browser, sync_playwright

from benchmarks import workloads
from benchmarks.measurement import (
    TIMEOUT_SECONDS,
    create_deployment,
    create_parser,
    print_table,
    run_kafka,
    start_worker,
)
from benchmarks.workloads import Workload

RUN_COUNT = 3
PAGES = {
    "Overview": "",
    "Users": "users",
    "A user": "user?id={user}",
    "Items": "items",
    "Items, searched": "items?q=the+1",
    "An item": "item?id={item}",
    "RDF index": "rdf",
    "Try it": "try",
}
_TIMING_SCRIPT = """() => {
    const calls = performance.getEntriesByType("resource").filter(r => r.initiatorType == "fetch");
    const slowest = Math.max(...calls.map(call => call.responseEnd - call.requestStart));
    return [Math.max(...calls.map(call => call.responseEnd)), slowest];
}"""


def measure_page_load(browser: Browser, url: str) -> list[float]:
    """Return the cold-cache milliseconds until the last response, and of the slowest request."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url, wait_until="networkidle")
        assert page.locator("h1").inner_text() not in ("Not found", "That failed"), url
        times: list[float] = page.evaluate(_TIMING_SCRIPT)
        return times


def measure_pages(browser: Browser, broker: str, workload: Workload) -> Iterator[list[str]]:
    with create_deployment(broker) as cluster:
        workload.produce(cluster.connection)
        worker = start_worker(cluster)
        cluster.wait_until_settled(TIMEOUT_SECONDS)
        for name, route in PAGES.items():
            url = f"{worker.url}/#/" + route.format(user=workload.users[0], item=workload.items[0])
            page_times, request_times = zip(
                *(measure_page_load(browser, url) for _ in range(RUN_COUNT)), strict=True
            )
            yield [name, f"{statistics.median(page_times):,.0f}", f"{max(request_times):,.0f}"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("workloads", nargs="*", default=["ml-1m", "generated-10m"])
    args = parser.parse_args()
    if not (chromium := shutil.which("chromium")):
        parser.error("needs Chromium on PATH: apt-get install chromium")
    with run_kafka(args.broker) as broker, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for name in args.workloads:
            workload = workloads.load_workload(name, args.data)
            header = [workload.label, "Loaded, ms", "Slowest call, ms"]
            print_table(header, measure_pages(browser, broker, workload))


if __name__ == "__main__":
    main()
