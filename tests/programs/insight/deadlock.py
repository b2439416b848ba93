"""Each of two ranks receives from the other."""

from mpi4py import MPI

MPI.COMM_WORLD.Recv(bytearray(8), source=1 - MPI.COMM_WORLD.rank)
