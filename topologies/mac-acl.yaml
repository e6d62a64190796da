# scada may talk to every PLC, and nothing else may talk: plc1 cannot ping plc2.
# `hipwan acl` shows what each rule has matched.

switches:
  east: {role: hub}
  ohio:
  idaho:

networks:
  plant:
    kind: l2
    ports:
      - {switch: [east, ohio, idaho], interface: lan0}
    mac_acl:
      default: deny
      rules:                      # the first match wins; an allowed pair needs no rule for ARP
        - {action: deny, src: "02:1b:1b:00:00:66"}                                # a PLC that went missing
        - {action: allow, between: ["02:00:00:00:00:01", "02:1b:1b:00:00:00/24"]}    # the rest of its make

lab:
  hosts:
    scada: {switch: east,  interface: lan0, address: 198.18.0.1/24,  mac: "02:00:00:00:00:01"}
    plc1:  {switch: ohio,  interface: lan0, address: 198.18.0.11/24, mac: "02:1b:1b:00:00:01"}
    plc2:  {switch: idaho, interface: lan0, address: 198.18.0.12/24, mac: "02:1b:1b:00:00:02"}
