"""A read-only web page, JSON API and Prometheus metrics for a data folder."""
