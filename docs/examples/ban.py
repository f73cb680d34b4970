"""Adds the offenders of a `topnd check --watch` event to the sets of ban.nft."""

import json
import subprocess
import sys
from ipaddress import IPv6Address, ip_address, ip_network

SPARED = [
    "127.0.0.0/8",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "::1",
    "fc00::/7",
    "fe80::/10",
]

rules = ""
for offender in json.load(sys.stdin)["offenders"]:
    try:
        # Through its bytes, since an IPv6 address may end in any text after a %.
        address = ip_address(ip_address(offender["key"]).packed)
    except ValueError:
        print("ban.py: not an address:", ascii(offender["key"][:100]), file=sys.stderr)
        continue
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if not any(address in ip_network(network) for network in SPARED):
        rules += f"add element inet topnd banned{address.version} {{ {address} }}\n"
if rules:
    sys.exit(subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=False).returncode)
