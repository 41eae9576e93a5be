"""The broker, batches and heartbeats: what the workers and the coordinator share."""
