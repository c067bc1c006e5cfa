"""An Airflow 3 DAG for streamwatch's `airflow` receiver, which starts one run per incident."""

from airflow.sdk import dag, task


@dag(schedule=None, max_active_runs=1, is_paused_upon_creation=False, tags=["streamwatch"])
def retrain():
    @task
    def plan(dag_run=None):
        """The run's `conf` is the trigger. Its names come from the event stream: keep them out of shells."""
        trigger = dag_run.conf
        print(trigger["summary"], trigger["link"])
        return {
            key: trigger[key] for key in ("id", "experiment", "version", "challenger", "data_from", "data_to")
        }

    @task
    def train(job):
        """Put your training here. A new `version` in its events makes streamwatch judge it afresh."""
        print(f"Train {job['experiment']!r} on data that includes {job['data_from']} to {job['data_to']}")

    train(plan())


retrain()
