"""The only package that imports an MQTT library: connections, topics and local brokers."""
