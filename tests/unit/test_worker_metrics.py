from codedcast.runtime.monitoring import PrometheusMeter


def test_a_workers_series_last_only_as_long_as_it_does():
    meter = PrometheusMeter("master")

    def series(worker):
        names = "codedcast_worker_sent_bytes_total", "codedcast_worker_uplink_bytes_per_second"
        return [meter.registry.get_sample_value(name, {"worker": worker}) for name in names]

    meter.list_workers([("a", 0), ("b", 5)])
    meter.credit_worker("b", 100)
    assert (series("a"), series("b")) == ([0, 0], [100, 5])
    meter.list_workers([("b", 7)])
    meter.credit_worker("a", 1)
    assert (series("a"), series("b")) == ([None, None], [100, 7])
