"""What /metrics reports. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
LOG_ODDS = (-16, -8, -6, -4, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8, 16)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "sipts_request_seconds",
            "Time to answer a request.",
            ["route", "status"],
            buckets=SECONDS,
            registry=registry,
        )
        images = Counter("sipts_images", "Images, by verdict.", ["verdict"], registry=registry)
        self.images = {False: images.labels("clean"), True: images.labels("flagged"), None: images.labels("unjudged")}
        self.attacks = Counter("sipts_attacks", "Flagged images, by likeliest attack.", ["attack"], registry=registry)
        self.scores = Histogram("sipts_score", "Scores, less the threshold.", buckets=LOG_ODDS, registry=registry)
        self.drift = Gauge(
            "sipts_drift", "How unlike the clean images' recent unflagged scores are.", registry=registry
        )
        self.drifted = Gauge("sipts_drifted", "1 if that is beyond chance and large.", registry=registry)
        self.model = Info("sipts_model", "The SIPTS being served.", registry=registry)
        self.refresh_failures = Counter(
            "sipts_model_refresh_failures", "Failed checks for a moved name or alias.", registry=registry
        )
        self.events_stored = Counter("sipts_events_stored", "Flagged images recorded.", registry=registry)
        self.events_waiting = Gauge("sipts_events_waiting", "Flagged images yet to be recorded.", registry=registry)
        self.images_not_kept = Counter(
            "sipts_event_images_lost", "Flagged images recorded without their pixels.", registry=registry
        )
        lost = Counter("sipts_events_lost", "Flagged images that could not be recorded.", ["cause"], registry=registry)
        self.lost_to_backlog, self.lost_to_database = lost.labels("backlog"), lost.labels("database")
