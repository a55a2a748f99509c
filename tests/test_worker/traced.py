import logging
import os

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from tests.support.jobs import app

provider = TracerProvider()
provider.add_span_processor(
    SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: f"{span.to_json(None)}\n"))
)
trace.set_tracer_provider(provider)
if "QUEUETY_OWN_FORMAT" in os.environ:
    logging.basicConfig(level=logging.INFO, format=os.environ["QUEUETY_OWN_FORMAT"])


@app.handler
def chatty(state):
    logging.getLogger("mine").info("said %s", state["text"], extra={"rows": 3})
