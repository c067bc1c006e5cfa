"""The model service of docs/tutorial.md: two models predict how long real flights stay in the air.

The flights are nycflights13 (Hadley Wickham; US Bureau of Transportation Statistics; CC0), with their own dates.
The models and the fault were made for the tutorial.
"""

import argparse
import zipfile
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path

import polars as pl
from kafka import KafkaProducer

# The first day of each period, the day after its last, and the version of B that ran in it.
TRAINING = ("2013-03-01", "2013-04-01")
PERIODS = {
    "healthy": ("2013-04-01", "2013-04-29", "v1"),
    "broken": ("2013-04-29", "2013-05-01", "v1"),
    "repaired": ("2013-05-01", "2013-05-04", "v2"),
}
KILOMETRES_PER_MILE = 1.609


def read_flights():
    # Importing the package needs pkg_resources, which setuptools no longer has.
    path = distribution("nycflights13").locate_file("nycflights13/data/flights.csv.zip")
    with zipfile.ZipFile(path) as archive:
        flights = pl.read_csv(archive.read("flights.csv"), null_values="NA")
    departure = pl.col("time_hour").str.to_datetime(time_zone="UTC") + pl.duration(minutes="minute")
    return (
        flights.with_row_index("id")
        .drop_nulls("air_time")
        .with_columns(timestamp=departure)
        .sort("timestamp", "id")
    )


def between(flights, first, end):
    days = (datetime.fromisoformat(day).replace(tzinfo=UTC) for day in (first, end))
    return flights.filter(pl.col("timestamp").is_between(*days, closed="left"))


def predict(flights, training, broken):
    """A takes all flights to fly at one pace, in minutes per mile. B knows the usual pace to each destination."""
    pace = (pl.col("air_time") / pl.col("distance")).median().alias("pace")
    distance = pl.col("distance")
    a = training.select(pace).item() * distance
    if broken:  # One airline's feed switches to kilometres, and only B reads that feed.
        distance = pl.when(carrier="DL").then(distance * KILOMETRES_PER_MILE).otherwise(distance)
    b = (pl.col("pace") * distance).fill_null(a)
    paces = training.group_by("dest").agg(pace)
    flights = flights.join(paces, on="dest", how="left", maintain_order="left")
    return flights.with_columns(prediction_a=a.round(1), prediction_b=b.round(1))


def write():
    flights = read_flights()
    training = between(flights, *TRAINING)
    for period, (first, end, version) in PERIODS.items():
        scored = predict(between(flights, first, end), training, broken=period == "broken")
        predictions = scored.select(
            "id", "timestamp", "carrier", "prediction_a", "prediction_b", version=pl.lit(version)
        )
        landed = pl.col("timestamp") + pl.duration(minutes=pl.col("dep_delay") + pl.col("air_time"))
        labels = scored.select("id", landed, "air_time").sort("timestamp", "id")
        Path(period).mkdir(exist_ok=True)
        predictions.write_ndjson(f"{period}/predictions.jsonl")
        labels.write_ndjson(f"{period}/labels.jsonl")
        print(f"{period}/: {len(scored):,} flights from {first}")


def send(period, broker):
    # A few days then fit in one batch, so the daemon's figures do not depend on the timing of their arrival.
    producer = KafkaProducer(bootstrap_servers=broker, batch_size=900_000, linger_ms=10_000)
    sent = [
        producer.send(f"flight-{kind}", line, partition=0)
        for kind in ("predictions", "labels")
        for line in Path(period, f"{kind}.jsonl").read_bytes().splitlines()
    ]
    producer.flush()
    for record in sent:
        record.get()
    producer.close()
    print(f"Sent {len(sent):,} records.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("write", help="Write each period's predictions and labels to a folder.")
    sending = commands.add_parser("send", help="Send one period's files to Kafka.")
    sending.add_argument("period", choices=PERIODS)
    sending.add_argument("--broker", default="localhost:9092")
    arguments = parser.parse_args()
    if arguments.command == "write":
        write()
    else:
        send(arguments.period, arguments.broker)
