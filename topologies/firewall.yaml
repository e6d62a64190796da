# The firewall says which switches may hold a tunnel. The contractor's switch gets none to the head office's
# hub, so its frames go by way of the other hub. `hipwan revoke contractor` cuts it off everywhere.

switches:
  office: {role: hub}
  dmz:    {role: hub}
  ohio:
  contractor:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio, office, contractor], interface: lan0}

firewall:
  default: allow
  rules:                          # the first match wins; a side is a name, a HIT or `any`
    - {action: allow, between: [contractor, dmz]}
    - {action: deny, between: [contractor, any]}

lab:
  hosts:
    plc:    {switch: ohio,       interface: lan0, address: 198.18.0.1/24}
    scada:  {switch: office,     interface: lan0, address: 198.18.0.2/24}
    laptop: {switch: contractor, interface: lan0, address: 198.18.0.3/24}
