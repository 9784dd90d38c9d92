import threading
from concurrent.futures import ThreadPoolExecutor


def race(*calls):
    """Start the calls together on real threads, and return their results in order."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def run(database, use_case, *arguments, **options):
    """One use case in a transaction of its own."""
    with database.transaction() as session:
        return use_case(session, *arguments, **options)
