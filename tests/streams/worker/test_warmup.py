"""A kernel that is first called while serving would be compiled on the event loop."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from numba.core import event

from models.config import ENGINES, EngineConfig, RdfConfig, TprConfig
from models.placement import Pin, Placement
from models.query import Query
from streams.config.worker import WorkerConfig
from streams.worker.warmup import warm_up
from tests.models.engine_fixture import EngineFixture, generate_catalog, generate_events


def run_larger_workload(config):
    fixture = EngineFixture(config.model, config.record)
    fixture.engine.set_items(generate_catalog())
    events = generate_events(np.random.default_rng(0), 48_000, user_count=6000)
    run_all_queries(fixture.add_events(events))
    run_all_queries(fixture.add_events([(f"u{index}", "a0-29") for index in range(300)]))
    fixture.erase_users(*(f"u{index}" for index in range(5000)))
    run_all_queries(fixture)


def run_all_queries(fixture):
    engine, seed_items = fixture.refresh_fully().engine, fixture.vocabulary.intern(["a0-0"])
    users = fixture.get_interactions(["u5998", "u5999"])
    for name in ENGINES:
        fixture.rank(Query(users, name, excluded_ids=["a0-1"], diversity=0.5))
        fixture.rank(Query(users.take([0]), name, categories=["Floor 1"], similar_to=seed_items))
        pins, boost = (Pin("a1-1", 2),), "CASE WHEN item = context_item.item THEN 2 END"
        placement = Placement(filter="item < 'a2'", max_per={"category": 1}, explore=0.2, pins=pins)
        fixture.rank(Query(users, name, placement=placement, boost=boost, diversity=0.5, offset=3))
        fixture.rank(Query(users, name, boost="2", candidate_ids=["a0-1", "unknown"]))
    engine.get_category_profile(users.take([0]))
    engine.get_tpr_stats()
    engine.get_stats()


def count_kernel_loads(user_search):
    """Return how often Numba compiles or reads its cache: during the warm-up, and after it."""
    config = WorkerConfig(model=EngineConfig(tpr=TprConfig(rdf=RdfConfig(user_search))))
    counts = []
    for step in (warm_up, run_larger_workload):
        with event.install_recorder("numba:compiler_lock") as recorder:
            step(config)
        counts.append(len(recorder.buffer))
    return counts


@pytest.mark.parametrize("user_search", ["topics", "published", "scan"])
def test_the_warm_up_leaves_no_kernel_to_load(user_search):
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        count_during, count_after = executor.submit(count_kernel_loads, user_search).result()
    assert count_during > 0
    assert count_after == 0
