"""Takes secrets out of events. The SDK and the collector run this one engine."""
