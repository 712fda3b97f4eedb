import asyncio

import pytest

from streams.serving.errors import ApiError
from streams.web.admission import MAX_REQUESTS_PER_ITERATION, AdmissionController


def test_a_burst_is_admitted_in_order_and_in_bounded_batches():
    async def send_burst():
        controller, admitted, batch_sizes = AdmissionController(timeout_seconds=600), [], []

        async def send_request(index):
            await controller.admit_request()
            admitted.append(index)

        requests = [asyncio.create_task(send_request(index)) for index in range(500)]
        while len(admitted) < len(requests):
            previous_count = len(admitted)
            await asyncio.sleep(0)
            batch_sizes.append(len(admitted) - previous_count)
        assert admitted == list(range(500)) and max(batch_sizes) == MAX_REQUESTS_PER_ITERATION

    asyncio.run(send_burst())


def test_a_request_that_times_out_is_rejected_and_releases_its_slot():
    async def send_requests():
        controller = AdmissionController(timeout_seconds=-1)
        for _ in range(MAX_REQUESTS_PER_ITERATION + 1):
            with pytest.raises(ApiError, match="more requests"):
                await asyncio.wait_for(controller.admit_request(), 60)

    asyncio.run(send_requests())
