"""Add up squares on two Dask workers, each of which is a Grid Engine job."""

import socket

from dask.distributed import Client
from dask_jobqueue import SGECluster

if __name__ == "__main__":
    here = {"host": socket.gethostbyname(socket.gethostname()), "dashboard_address": None}
    with (
        SGECluster(cores=1, memory="1GB", walltime="00:20:00", scheduler_options=here) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        total = client.submit(sum, client.map(pow, range(100), [2] * 100)).result()
        print(total, *sorted(set(client.run(socket.gethostname).values())))
