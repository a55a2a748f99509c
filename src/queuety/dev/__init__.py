"""The whole stack on one machine, for the demo, `queuety dev` and the tests."""
