"""A reader's place in a job's stream."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct

from queuety.records import Chunk, Job, Reset, WorkflowRun

Event = Chunk | Reset | Job | WorkflowRun

decode_record = msgspec.json.Decoder(Job | WorkflowRun | None).decode


class Cursor(Struct, frozen=True):
    id: int
    start: int | None = None  # None: only the outcome is wanted
    generation: int | None = None


class Page(Struct, frozen=True):
    generation: int
    start: int | None
    chunks: list[str]
    watched: bool
    outcome: Raw

    @property
    def is_last(self) -> bool:
        return self.outcome != Raw(b"null")

    def is_news_to(self, cursor: Cursor) -> bool:
        moved = cursor.start is not None and cursor.generation != self.generation
        return bool(self.chunks) or self.is_last or moved


class Following:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor: Cursor | None = cursor

    def events(self, page: Page) -> Iterator[Event]:
        assert self.cursor is not None and page.start is not None
        if page.start != self.cursor.start:
            yield Reset(page.generation)
        for index, content in enumerate(page.chunks, page.start):
            yield Chunk(index, content, page.generation)
        self.cursor = Cursor(self.cursor.id, page.start + len(page.chunks), page.generation)
        if page.is_last:
            self.cursor = None
            yield decode_record(page.outcome)
