"""Functions of IP address ranges."""

from ipaddress import IPv4Network, IPv6Network, ip_network

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.values import Value, as_text, as_whole

_Network = IPv4Network | IPv6Network


def _as_network(value: Value) -> _Network:
    return ip_network(as_text(value)[:100], strict=False)


def _cidrhost(network: _Network, host: int) -> str:
    if not -network.num_addresses <= host < network.num_addresses:
        raise ValueError(f"{network} has no host {host}")
    return str(network[host])


def _subnet_size(network: _Network, bits: int) -> int:
    if not 0 <= bits <= network.max_prefixlen - network.prefixlen:
        raise ValueError(f"the prefix of {network} cannot grow by {bits} bits")
    return network.num_addresses >> bits


def _cidrsubnet(network: _Network, bits: int, index: int) -> str:
    size = _subnet_size(network, bits)
    if not 0 <= index < 2**bits:
        raise ValueError(f"{network} has no room for that subnet")
    return f"{network[index * size]}/{network.prefixlen + bits}"


def _cidrsubnets(network: _Network, *extensions: int) -> list[str]:
    subnets, used = [], 0
    for bits in extensions:
        size = _subnet_size(network, bits)
        index = -(-used // size)  # each subnet starts at a multiple of its size
        subnets.append(_cidrsubnet(network, bits, index))
        used = (index + 1) * size
    return subnets


FUNCTIONS = {
    "cidrhost": Function(_cidrhost, _as_network, as_whole),
    "cidrnetmask": Function(lambda network: str(network.netmask), _as_network),
    "cidrsubnet": Function(_cidrsubnet, _as_network, as_whole, as_whole),
    "cidrsubnets": Function(_cidrsubnets, _as_network, rest=as_whole),
}
