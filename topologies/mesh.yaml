# In a mesh every member has a tunnel to every other, so no third switch sees their frames.
# It needs no hub, but members must be able to reach each other: give an `endpoint` to one behind a NAT.

switches:
  ohio:
  idaho:
  texas:

networks:
  protection:
    kind: l2
    topology: mesh
    ports:
      - {switch: [ohio, idaho, texas], interface: lan0}

lab:
  hosts:
    relay1: {switch: ohio,  interface: lan0, address: 198.18.0.1/24}
    relay2: {switch: idaho, interface: lan0, address: 198.18.0.2/24}
    relay3: {switch: texas, interface: lan0, address: 198.18.0.3/24}
