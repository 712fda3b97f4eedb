import numpy as np
import pytest

from models.candidates.generator import CandidateGenerator
from models.config import ENGINES
from models.interactions.user_interactions import UserInteractions
from models.kernels.vocabulary import Vocabulary
from models.pipeline import ranking_pipeline as pipeline
from models.query import POPULAR, CandidateBatch, Query, ScratchBuffers, make_candidates
from tests.models.engine_fixture import EngineFixture, generate_catalog, generate_events


@pytest.fixture
def fixture():
    fixture = EngineFixture()
    fixture.engine.set_items(generate_catalog(category_size=100))
    return fixture.add_events(generate_events(np.random.default_rng(0), 1500)).refresh_fully()


def test_every_configurable_engine_has_generators():
    assert tuple(pipeline.ENGINE_GENERATORS) == ENGINES


def test_registered_generator_precedes_its_fallbacks(fixture, monkeypatch):
    class FixedItemGenerator(CandidateGenerator):
        def generate_candidates(self, models, context, rows):
            items = fixture.vocabulary.get_indices(["a3-99"])
            candidates = make_candidates(items, np.ones(1, np.float32), POPULAR)
            return CandidateBatch(np.zeros_like(rows), np.ones_like(rows), candidates)

    generators = FixedItemGenerator(), *pipeline.ENGINE_GENERATORS["popular"]
    monkeypatch.setitem(pipeline.ENGINE_GENERATORS, "fixed", generators)
    session = fixture.make_session("a0-1")
    popular_ids = fixture.rank_item_ids(Query(session, "popular", 9))
    assert fixture.rank_item_ids(Query(session, "fixed")) == ["a3-99", *popular_ids]


def test_row_exclusions_of_two_filters_stay_in_their_rows(fixture):
    interactions = fixture.get_interactions(["u0", "unknown", "u1"])
    seed_items = fixture.vocabulary.get_indices(["a0-50", "a1-50", "a2-50"])
    query = Query(interactions, list_size=1000, similar_to=seed_items)
    for row, items in enumerate(fixture.rank(query).items):
        expected = set(fixture.rank(Query(interactions.take([row]), list_size=1000)).items[0])
        assert set(items) == expected - {seed_items[row]}


def test_rank_builds_nothing_and_interns_nothing(fixture):
    engine, session = fixture.engine, fixture.make_session("a0-1")
    before = engine.version, engine.get_stats(), len(fixture.vocabulary)
    for name in ("blend", "ibcf", "tpr", "popular"):
        engine.rank(Query(session, name, excluded_ids=["unknown"]), fixture.scratch)
    with pytest.raises(RuntimeError, match="requires prepare_query"):
        engine.rank(Query(session, "cosine"), fixture.scratch)
    assert (engine.version, engine.get_stats(), len(fixture.vocabulary)) == before


def test_scratch_of_another_vocabulary_is_rejected(fixture):
    with pytest.raises(ValueError, match="engine's vocabulary"):
        fixture.engine.rank(Query(UserInteractions.empty([""])), ScratchBuffers(Vocabulary()))
