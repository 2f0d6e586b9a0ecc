"""The source of the dashboard. `make dashboard` writes the JSON that both deployments provision."""

import sys
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueGraphMode, DataSourceRef

SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")
WIDTH = 24

RESENT = "codedcast_retransmissions_total"
# Workers at other sites can't be scraped, so totals come from the master's metrics, such as this.
WORKER_BYTES = "codedcast_worker_sent_bytes_total"


def planned(scheme: str) -> str:
    return f'codedcast_planned_transmissions_total{{scheme="{scheme}"}}'


def rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({counter}[1m]))" if by else f"sum(rate({counter}[1m]))"


def total(counter: str) -> str:
    return f"sum(increase({counter}[$__range]))"


def saved_against(scheme: str) -> str:
    return f"1 - {total(planned('chosen'))} / {total(planned(scheme))}"


def job_time(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('codedcast_job_seconds_bucket', 'le')})"


def figure(title: str, description: str, unit: str, query: str) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .decimals(0)
        .color_mode(BigValueColorMode.NONE)
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .span(WIDTH // 4)
        .height(4)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
    )


def graph(title: str, unit: str, lines: dict[str, str], span: int = WIDTH // 2) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).min(0)
    panel.span(span).height(8).legend(common.VizLegendOptions().show_legend(True))
    for index, (legend, query) in enumerate(lines.items()):
        target = prometheus.Dataquery().ref_id(chr(ord("A") + index))
        panel.with_target(target.expr(query).legend_format(legend).range())
    return panel


ROWS: dict[str, list[stat.Panel | timeseries.Panel]] = {
    "What coding saves": [
        figure(
            "Saved against unicast",
            "Unicast sends each user its own partial sums. This compares plans, without repairs.",
            "percentunit",
            saved_against("unicast"),
        ),
        figure(
            "Saved against broadcast",
            "Broadcast sends each output as it is. This compares plans, without repairs.",
            "percentunit",
            saved_against("broadcast"),
        ),
        figure("Bytes published", "By all workers, with repairs.", "bytes", total(WORKER_BYTES)),
        figure("Transmissions planned", "The plans' rates.", "short", total(planned("chosen"))),
        graph(
            "Transmissions a second",
            "short",
            {
                "planned": rate(planned("chosen")),
                "uncoded unicast": rate(planned("unicast")),
                "uncoded broadcast": rate(planned("broadcast")),
            },
            WIDTH,
        ),
    ],
    "Bytes": [
        graph(
            "Published and delivered",
            "Bps",
            {
                "published": rate(WORKER_BYTES),
                "delivered to clients and scraped services": rate(
                    "codedcast_delivered_bytes_total"
                ),
            },
        ),
        graph(
            "Into the broker",
            "Bps",
            {
                "all, by the broker's count": rate("rabbitmq_message_size_bytes_sum"),
                "transmissions": rate(WORKER_BYTES),
                "files for workers": rate("codedcast_file_bytes_total"),
            },
        ),
    ],
    "Jobs": [
        graph("Job time", "s", {"median": job_time(0.5), "95th percentile": job_time(0.95)}, 8),
        graph(
            "Jobs a minute",
            "short",
            {"{{outcome}}": f"60 * {rate('codedcast_jobs_total', 'outcome')}"},
            8,
        ),
        graph("Open jobs", "short", {"{{state}}": "sum by (state) (codedcast_active_jobs)"}, 8),
    ],
    "Workers and repairs": [
        graph(
            "Workers",
            "short",
            {"live": "max(codedcast_workers)", "backlog of tasks": "max(codedcast_backlog)"},
            8,
        ),
        graph(
            "Evaluations a second, on scraped workers",
            "short",
            {"{{instance}}": rate('codedcast_evaluations_total{role="worker"}', "instance")},
            8,
        ),
        graph(
            "Repairs a second",
            "short",
            {
                "{{cause}}": rate("codedcast_repairs_total", "cause"),
                "retransmissions of scraped workers": rate(RESENT),
                "messages dropped": rate("codedcast_malformed_messages_total"),
            },
            8,
        ),
    ],
    "Each worker's uplink": [
        graph(
            "Share of the published bytes",
            "percentunit",
            {"{{worker}}": f"{rate(WORKER_BYTES, 'worker')} / scalar({rate(WORKER_BYTES)})"},
        ),
        graph(
            "Observed speed",
            "bps",
            {"{{worker}}": "8 * max by (worker) (codedcast_worker_uplink_bytes_per_second)"},
        ),
    ],
    "Gateways and private users": [
        graph(
            "Gateways and their results",
            "short",
            {
                "gateways, besides the master's own": "max(codedcast_gateways)",
                "results a minute": f"60 * {rate('codedcast_forwarded_results_total')}",
            },
            8,
        ),
        graph(
            "Into and out of gateways",
            "Bps",
            {
                "mixes received": rate('codedcast_delivered_bytes_total{role="gateway"}'),
                "results sent": rate("codedcast_forwarded_bytes_total"),
            },
            8,
        ),
        graph(
            "Sums on disk",
            "bytes",
            {"{{role}} {{instance}}": "codedcast_gateway_spilled_bytes"},
            8,
        ),
    ],
    "Broker": [
        graph(
            "Messages in queues",
            "short",
            {
                "waiting": "sum(rabbitmq_queue_messages_ready)",
                "not yet acknowledged": "sum(rabbitmq_queue_messages_unacked)",
            },
        ),
        graph(
            "Memory",
            "bytes",
            {
                "used": "max(rabbitmq_process_resident_memory_bytes)",
                "alarm at": "min(rabbitmq_resident_memory_limit_bytes)",
            },
        ),
    ],
}


def render() -> str:
    page = dashboard.Dashboard("codedcast").uid("codedcast").readonly()
    page.refresh("5s").time("now-15m", "now")
    for title, panels in ROWS.items():
        page.with_row(dashboard.Row(title))
        for panel in panels:
            page.with_panel(panel)
    built = page.build()
    for number, shown in enumerate(built.panels or (), 1):
        shown.id_val = number
    return JSONEncoder(sort_keys=True, indent=1).encode(built) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render())
