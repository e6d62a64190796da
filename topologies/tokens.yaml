# Flow tokens: a server that only signed-in users reach, with no tunnel.
#
#   hipwan-lab exec server -- python3 -m http.server 8000 &
#   hipwan-lab exec user -- curl 198.18.9.10:8000
#   hipwan-lab exec neighbour -- curl --max-time 3 198.18.9.10:8000    # the same public address, and no answer

switches:
  gate:

tokens:
  gateways:
    gate: {outside: lan0, inside: lan1}
  services:
    server: {gateway: gate, address: 198.18.9.10, users: [alice, bob]}

lab:
  hosts:
    server: {switch: gate, interface: lan1, address: 198.18.9.10/24}
  remote:
    user: {user: alice, nat: [home, carrier]}
    neighbour: {nat: [next-door, carrier]}
    traveller: {user: bob}    # with a public address, so its tokens go inside its first packets
