"""Stands in for the cluster's DNS: the Services of the namespace `lab`, and this host, are on loopback."""

import socket

look_up = socket.getaddrinfo


def getaddrinfo(host, *arguments, **options):
    known = host == socket.gethostname() or str(host).endswith((".lab", ".lab.svc", ".lab.svc.cluster.local"))
    return look_up("127.0.0.1" if known else host, *arguments, **options)


socket.getaddrinfo = getaddrinfo
