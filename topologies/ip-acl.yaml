# Only scada reaches the PLCs, and only on TCP 502 (Modbus). Replies need no rule. Start a server with
# `hipwan-lab exec plc1 -- iperf3 -s -p 502`, and try `iperf3 -c 198.18.0.1 -p 502` from scada and from laptop.
# No ping gets through, not even scada's.

switches:
  east: {role: hub}
  ohio:
  idaho:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [east, ohio, idaho], interface: lan0}
    ip_acl:
      default: deny
      rules:                      # the first match wins
        - {action: allow, src: 198.18.0.100, dst: 198.18.0.0/28, protocol: tcp, port: 502}

lab:
  hosts:
    scada:  {switch: east,  interface: lan0, address: 198.18.0.100/24}
    laptop: {switch: east,  interface: lan0, address: 198.18.0.101/24}
    plc1:   {switch: ohio,  interface: lan0, address: 198.18.0.1/24}
    plc2:   {switch: idaho, interface: lan0, address: 198.18.0.2/24}
