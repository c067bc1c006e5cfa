"""Puts three replicas on Apache Kafka and PostgreSQL through random faults, under simulated traffic."""
