BEGIN TRANSACTION;
CREATE TABLE alarms (
	id INTEGER NOT NULL,
	kind TEXT NOT NULL,
	severity TEXT NOT NULL,
	switch TEXT NOT NULL,
	message TEXT NOT NULL,
	since DATETIME NOT NULL,
	cleared_at DATETIME,
	CONSTRAINT pk_alarms PRIMARY KEY (id)
);
INSERT INTO "alarms" VALUES(7,'port','warning','east','port lan0 is not in use: is gone','2026-01-02 03:04:05.000000','2026-01-02 04:04:05.000000');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE api_tokens (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	user_id INTEGER NOT NULL,
	created_at DATETIME NOT NULL, name TEXT DEFAULT 'admin.env' NOT NULL, role TEXT DEFAULT 'admin' NOT NULL, expires_at DATETIME, last_used_at DATETIME,
	CONSTRAINT pk_api_tokens PRIMARY KEY (id),
	CONSTRAINT uq_api_tokens_digest UNIQUE (digest),
	CONSTRAINT fk_api_tokens_user_id FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "api_tokens" VALUES(1,'92e652cd1c8dfae92a76ebaeff0db4049c6367382dcf21fb7f092aa950dbd193',1,'2026-01-02 03:04:05.000000','admin.env','admin',NULL,NULL);
INSERT INTO "api_tokens" VALUES(2,'8865890c20bd4894b30a7d3134cdd62df53e5f95f9544cc2c032e3b83a0d73c3',2,'2026-01-02 03:04:05.000000','ci','viewer','2026-01-03 03:04:05.000000','2026-01-02 03:04:05.000000');
CREATE TABLE audit (
	id INTEGER NOT NULL,
	at DATETIME NOT NULL,
	actor TEXT NOT NULL,
	action TEXT NOT NULL,
	subject TEXT NOT NULL,
	detail TEXT NOT NULL,
	anonymous BOOLEAN NOT NULL,
	CONSTRAINT pk_audit PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,'2026-01-02 03:04:05.000000','admin','user.add','olga','as operator',0);
CREATE TABLE broken_paths (
	a TEXT NOT NULL,
	b TEXT NOT NULL,
	CONSTRAINT pk_broken_paths PRIMARY KEY (a, b)
);
INSERT INTO "broken_paths" VALUES('east','west');
CREATE TABLE client_keys (
	id TEXT NOT NULL,
	user_number INTEGER NOT NULL,
	user_name TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	expires_at DATETIME NOT NULL,
	revoked_at DATETIME,
	CONSTRAINT pk_client_keys PRIMARY KEY (id)
);
INSERT INTO "client_keys" VALUES('0123456789abcdef',2,'olga','2026-01-02 03:04:05.000000','2026-01-02 15:04:05.000000','2026-01-02 04:04:05.000000');
INSERT INTO "client_keys" VALUES('fedcba9876543210',2,'olga','2026-01-02 03:04:05.000000','2026-01-02 15:04:05.000000',NULL);
CREATE TABLE controllers (
	id INTEGER NOT NULL,
	name TEXT NOT NULL,
	web_port INTEGER NOT NULL,
	channel_port INTEGER NOT NULL,
	CONSTRAINT pk_controllers PRIMARY KEY (id),
	CONSTRAINT uq_controllers_name UNIQUE (name)
);
INSERT INTO "controllers" VALUES(1,'one.example.net',8443,6654);
INSERT INTO "controllers" VALUES(3,'2001:db8::2',8443,6654);
CREATE TABLE documents (
	id INTEGER NOT NULL,
	revision INTEGER NOT NULL,
	created_at DATETIME NOT NULL,
	author TEXT NOT NULL,
	filename TEXT NOT NULL,
	text TEXT NOT NULL,
	CONSTRAINT pk_documents PRIMARY KEY (id),
	CONSTRAINT fk_documents_revision FOREIGN KEY(revision) REFERENCES revisions (number)
);
INSERT INTO "documents" VALUES(1,0,'2026-12-25 10:46:27.672770','','','switches: {}
');
INSERT INTO "documents" VALUES(2,1,'2026-01-02 03:04:05.000000','admin','plant.yaml','switches: {east: {role: hub}, idaho: }
');
INSERT INTO "documents" VALUES(3,2,'2026-01-02 03:04:05.000000','admin','plant.yaml','# The plant
switches:
  east: {role: hub, endpoint: "east.example.net:10501"}
  ohio: {hubs: [east], description: Pump hall}
networks:
  plant:
    description: Controls
    ports:
      - {switch: [east, ohio], interface: lan0}
');
INSERT INTO "documents" VALUES(4,3,'2026-01-02 03:04:05.000000','admin','plant.yaml','defaults: {hold_down: 10s}
switches:
  east: {role: hub, endpoint: east.example.net}
  west: {role: hub}
  ohio:
    hubs: [east, west]
    detection: 700ms
  idaho:
    keying: edge
    link: metered
    management: {network: plant, address: 198.18.0.250/24}
networks:
  plant:
    ageing: 10min
    dhcp: local
    bpdu: drop
    isolate_spokes: true
    ports:
      - switch: [ohio, idaho]
        interface: lan0
        trunk: [10-12, 30]
        rate_limit: 2.5mbit
        broadcast_limit: 1000
        mac_limit: 2000
        redundancy_group: hall
    mac_acl:
      default: deny
      rules:
        - action: allow
          src: 02:00:00:00:00:66
          ethertype: 0x88a4
          vlan: 30
        - {action: allow, between: [00:1b:1b:00:00:00/24, multicast]}
  cameras:
    topology: mesh
    ports:
      - {switch: [ohio, idaho], interface: lan0, vlan: 20}
firewall:
  default: allow
  rules:
    - {action: deny, between: [west, "2001:22::ab"]}
');
INSERT INTO "documents" VALUES(5,4,'2026-01-02 03:04:05.000000','admin','plant.yaml','defaults: {hold_down: 10s}
switches:
  east: {role: hub, endpoint: east.example.net}
  west: {role: hub}
  ohio:
    hubs: [east, west]
    detection: 700ms
  idaho:
    keying: edge
    link: metered
    management: {network: plant, address: 198.18.0.250/24}
networks:
  plant:
    ageing: 10min
    dhcp: local
    bpdu: drop
    isolate_spokes: true
    ports:
      - switch: [ohio, idaho]
        interface: lan0
        trunk: [10-12, 30]
        rate_limit: 2.5mbit
        broadcast_limit: 1000
        mac_limit: 2000
        redundancy_group: hall
    mac_acl:
      default: deny
      rules:
        - action: allow
          src: 02:00:00:00:00:66
          ethertype: 0x88a4
          vlan: 30
        - {action: allow, between: [00:1b:1b:00:00:00/24, multicast]}
  cameras:
    topology: mesh
    ports:
      - {switch: [ohio, idaho], interface: lan0, vlan: 20}
firewall:
  default: allow
  rules:
    - {action: deny, between: [west, "2001:22::ab"]}
tokens:
  gateways: {east: {outside: eth8, inside: eth9}}
  services: {shell: {gateway: east, address: 198.18.9.10, protocol: tcp, port: 22, users: [olga]}}
');
CREATE TABLE drains (
	hub TEXT NOT NULL,
	author TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_drains PRIMARY KEY (hub)
);
INSERT INTO "drains" VALUES('west','admin','2026-01-02 03:04:05.000000');
CREATE TABLE enrolment_tokens (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	switch TEXT NOT NULL,
	author TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	expires_at DATETIME NOT NULL,
	used_at DATETIME, voided_at DATETIME,
	CONSTRAINT pk_enrolment_tokens PRIMARY KEY (id),
	CONSTRAINT uq_enrolment_tokens_digest UNIQUE (digest)
);
INSERT INTO "enrolment_tokens" VALUES(1,'da89ef742feda01f31c5aab24714d49582f93c2bf2d998ae442090b2c571a58c','ohio','admin','2026-01-02 03:04:05.000000','2026-02-01 03:04:05.000000','2026-01-02 03:04:05.000000','2026-01-02 03:04:05.000000');
CREATE TABLE enrolments (
	id INTEGER NOT NULL,
	switch TEXT NOT NULL,
	datapath_id TEXT NOT NULL,
	identity TEXT NOT NULL,
	certificate TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_enrolments PRIMARY KEY (id),
	CONSTRAINT uq_enrolments_switch UNIQUE (switch),
	CONSTRAINT uq_enrolments_datapath_id UNIQUE (datapath_id)
);
CREATE TABLE facts (
	name TEXT NOT NULL,
	value TEXT NOT NULL,
	CONSTRAINT pk_facts PRIMARY KEY (name)
);
INSERT INTO "facts" VALUES('ca_sha256','000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f');
INSERT INTO "facts" VALUES('led','');
CREATE TABLE homes (
	spoke TEXT NOT NULL,
	hubs JSON NOT NULL,
	CONSTRAINT pk_homes PRIMARY KEY (spoke)
);
INSERT INTO "homes" VALUES('idaho','["west", "east"]');
INSERT INTO "homes" VALUES('ohio','["east", "west"]');
CREATE TABLE logins (
	digest TEXT NOT NULL,
	user_id INTEGER NOT NULL,
	expires_at DATETIME NOT NULL,
	CONSTRAINT pk_logins PRIMARY KEY (digest),
	CONSTRAINT fk_logins_user_id FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "logins" VALUES('b9e4bd5ce0bc44b07a5079be65056461635188e51ea613e6cb498fee3ab355c5',1,'2026-01-02 15:04:05.000000');
CREATE TABLE number_series (
	name TEXT NOT NULL,
	last_given INTEGER NOT NULL,
	CONSTRAINT pk_number_series PRIMARY KEY (name)
);
INSERT INTO "number_series" VALUES('switches',5);
INSERT INTO "number_series" VALUES('networks',2);
INSERT INTO "number_series" VALUES('ports/east',3);
INSERT INTO "number_series" VALUES('ports/ohio',1);
INSERT INTO "number_series" VALUES('ports/idaho',1);
CREATE TABLE numbers (
	series TEXT NOT NULL,
	owner TEXT NOT NULL,
	number INTEGER NOT NULL,
	CONSTRAINT pk_numbers PRIMARY KEY (series, owner),
	CONSTRAINT uq_numbers_series_number UNIQUE (series, number)
);
INSERT INTO "numbers" VALUES('switches','east',1);
INSERT INTO "numbers" VALUES('switches','ohio',3);
INSERT INTO "numbers" VALUES('networks','plant',1);
INSERT INTO "numbers" VALUES('ports/ohio','lan0',1);
INSERT INTO "numbers" VALUES('switches','idaho',4);
INSERT INTO "numbers" VALUES('switches','west',5);
INSERT INTO "numbers" VALUES('networks','cameras',2);
INSERT INTO "numbers" VALUES('ports/idaho','lan0',1);
INSERT INTO "numbers" VALUES('ports/east','eth8',2);
INSERT INTO "numbers" VALUES('ports/east','eth9',3);
CREATE TABLE probations (
	revision INTEGER NOT NULL,
	falls_back_to INTEGER NOT NULL,
	deadline DATETIME NOT NULL,
	author TEXT NOT NULL,
	CONSTRAINT pk_probations PRIMARY KEY (revision)
);
INSERT INTO "probations" VALUES(3,2,'2026-01-02 03:14:05.000000','olga');
CREATE TABLE revisions (
	number INTEGER NOT NULL,
	created_at DATETIME NOT NULL,
	author TEXT NOT NULL,
	intent TEXT NOT NULL, message TEXT DEFAULT '' NOT NULL,
	CONSTRAINT pk_revisions PRIMARY KEY (number)
);
INSERT INTO "revisions" VALUES(0,'2026-12-25 10:46:27.672770','','{}','');
INSERT INTO "revisions" VALUES(1,'2026-01-02 03:04:05.000000','admin','{"switches":{"east":{"name":"east","role":"hub","endpoint":null,"hubs":[],"description":""},"idaho":{"name":"idaho","role":"spoke","endpoint":null,"hubs":[],"description":""}},"networks":{}}','');
INSERT INTO "revisions" VALUES(2,'2026-01-02 03:04:05.000000','admin','{"switches":{"east":{"name":"east","role":"hub","endpoint":{"host":"east.example.net","port":10501},"hubs":[],"description":""},"ohio":{"name":"ohio","role":"spoke","endpoint":null,"hubs":["east"],"description":"Pump hall"}},"networks":{"plant":{"name":"plant","ports":[{"switch":"east","interface":"lan0"},{"switch":"ohio","interface":"lan0"}],"description":"Controls"}}}','');
INSERT INTO "revisions" VALUES(3,'2026-01-02 03:04:05.000000','admin','{"switches":{"east":{"name":"east","role":"hub","endpoint":{"host":"east.example.net","port":10500},"hubs":[],"description":"","edge_keying":false,"metered":false,"detection_ms":null,"hold_down_ms":10000,"management":null},"west":{"name":"west","role":"hub","endpoint":null,"hubs":[],"description":"","edge_keying":false,"metered":false,"detection_ms":null,"hold_down_ms":10000,"management":null},"ohio":{"name":"ohio","role":"spoke","endpoint":null,"hubs":["east","west"],"description":"","edge_keying":false,"metered":false,"detection_ms":700,"hold_down_ms":10000,"management":null},"idaho":{"name":"idaho","role":"spoke","endpoint":null,"hubs":[],"description":"","edge_keying":true,"metered":true,"detection_ms":null,"hold_down_ms":10000,"management":{"network":"plant","address":"198.18.0.250/24"}}},"networks":{"plant":{"name":"plant","ports":[{"switch":"idaho","interface":"lan0","vlan":null,"trunk":[10,11,12,30],"rate_limit":2500000,"broadcast_limit":1000,"mac_limit":2000,"mac_acl":null,"redundancy":{"group":"hall","rank":1}},{"switch":"ohio","interface":"lan0","vlan":null,"trunk":[10,11,12,30],"rate_limit":2500000,"broadcast_limit":1000,"mac_limit":2000,"mac_acl":null,"redundancy":{"group":"hall","rank":0}}],"description":"","mesh":false,"mac_acl":{"default":"deny","rules":[{"action":"allow","src":{"address":2199023255654,"mask":281474976710655},"dst":{"address":0,"mask":0},"both_ways":false,"ethertype":34980,"vlan":30},{"action":"allow","src":{"address":116417101824,"mask":281474959933440},"dst":{"address":1099511627776,"mask":1099511627776},"both_ways":true,"ethertype":null,"vlan":null}]},"ageing_s":600,"local_dhcp":true,"drop_bpdus":true,"isolate_spokes":true},"cameras":{"name":"cameras","ports":[{"switch":"idaho","interface":"lan0","vlan":20,"trunk":[],"rate_limit":null,"broadcast_limit":null,"mac_limit":16384,"mac_acl":null,"redundancy":null},{"switch":"ohio","interface":"lan0","vlan":20,"trunk":[],"rate_limit":null,"broadcast_limit":null,"mac_limit":16384,"mac_acl":null,"redundancy":null}],"description":"","mesh":true,"mac_acl":null,"ageing_s":300,"local_dhcp":false,"drop_bpdus":false,"isolate_spokes":false}},"firewall":{"default":"allow","rules":[{"action":"deny","a":{"name":"west","hit":null},"b":{"name":null,"hit":"2001:22::ab"}}]}}','Add idaho');
INSERT INTO "revisions" VALUES(4,'2026-01-02 03:04:05.000000','admin','{"switches":{"east":{"name":"east","role":"hub","endpoint":{"host":"east.example.net","port":10500},"hubs":[],"description":"","edge_keying":false,"metered":false,"detection_ms":null,"hold_down_ms":10000,"management":null,"ciphers":[],"dh_groups":[],"identities":[],"post_quantum":"prefer","rekey_interval_s":3600,"rekey_volume":256000000000,"keepalive_ms":20000},"west":{"name":"west","role":"hub","endpoint":null,"hubs":[],"description":"","edge_keying":false,"metered":false,"detection_ms":null,"hold_down_ms":10000,"management":null,"ciphers":[],"dh_groups":[],"identities":[],"post_quantum":"prefer","rekey_interval_s":3600,"rekey_volume":256000000000,"keepalive_ms":20000},"ohio":{"name":"ohio","role":"spoke","endpoint":null,"hubs":["east","west"],"description":"","edge_keying":false,"metered":false,"detection_ms":700,"hold_down_ms":10000,"management":null,"ciphers":[],"dh_groups":[],"identities":[],"post_quantum":"prefer","rekey_interval_s":3600,"rekey_volume":256000000000,"keepalive_ms":20000},"idaho":{"name":"idaho","role":"spoke","endpoint":null,"hubs":[],"description":"","edge_keying":true,"metered":true,"detection_ms":null,"hold_down_ms":10000,"management":{"network":"plant","address":"198.18.0.250/24"},"ciphers":[],"dh_groups":[],"identities":[],"post_quantum":"prefer","rekey_interval_s":3600,"rekey_volume":256000000000,"keepalive_ms":20000}},"networks":{"plant":{"name":"plant","ports":[{"switch":"idaho","interface":"lan0","vlan":null,"trunk":[10,11,12,30],"rate_limit":2500000,"broadcast_limit":1000,"mac_limit":2000,"mac_acl":null,"redundancy":{"group":"hall","rank":1},"gateways":[],"routes":[],"preference":100,"router_advertisements":false},{"switch":"ohio","interface":"lan0","vlan":null,"trunk":[10,11,12,30],"rate_limit":2500000,"broadcast_limit":1000,"mac_limit":2000,"mac_acl":null,"redundancy":{"group":"hall","rank":0},"gateways":[],"routes":[],"preference":100,"router_advertisements":false}],"description":"","mesh":false,"mac_acl":{"default":"deny","rules":[{"action":"allow","src":{"address":2199023255654,"mask":281474976710655},"dst":{"address":0,"mask":0},"both_ways":false,"ethertype":34980,"vlan":30},{"action":"allow","src":{"address":116417101824,"mask":281474959933440},"dst":{"address":1099511627776,"mask":1099511627776},"both_ways":true,"ethertype":null,"vlan":null}]},"ageing_s":600,"local_dhcp":true,"drop_bpdus":true,"isolate_spokes":true,"routed":false,"ip_acl":null},"cameras":{"name":"cameras","ports":[{"switch":"idaho","interface":"lan0","vlan":20,"trunk":[],"rate_limit":null,"broadcast_limit":null,"mac_limit":16384,"mac_acl":null,"redundancy":null,"gateways":[],"routes":[],"preference":100,"router_advertisements":false},{"switch":"ohio","interface":"lan0","vlan":20,"trunk":[],"rate_limit":null,"broadcast_limit":null,"mac_limit":16384,"mac_acl":null,"redundancy":null,"gateways":[],"routes":[],"preference":100,"router_advertisements":false}],"description":"","mesh":true,"mac_acl":null,"ageing_s":300,"local_dhcp":false,"drop_bpdus":false,"isolate_spokes":false,"routed":false,"ip_acl":null}},"firewall":{"default":"allow","rules":[{"action":"deny","a":{"name":"west","hit":null},"b":{"name":null,"hit":"2001:22::ab"}}]},"tokens":{"gateways":{"east":{"outside":"eth8","inside":"eth9"}},"services":{"shell":{"name":"shell","gateway":"east","addresses":["198.18.9.10/32"],"protocols":[6],"ports":[[22,23]],"users":["olga"],"description":""}},"key_lifetime_s":43200}}','');
CREATE TABLE revocations (
	hit TEXT NOT NULL,
	switch TEXT NOT NULL,
	author TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_revocations PRIMARY KEY (hit)
);
INSERT INTO "revocations" VALUES('2001:0022:98f9:c42a:b61b:d315:3792:3020','ohio','admin','2026-01-02 03:04:05.000000');
CREATE TABLE secrets (
	name TEXT NOT NULL,
	value BLOB NOT NULL,
	CONSTRAINT pk_secrets PRIMARY KEY (name)
);
INSERT INTO "secrets" VALUES('probes',X'000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F');
INSERT INTO "secrets" VALUES('flow tokens',X'000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F');
CREATE TABLE sightings (
	switch TEXT NOT NULL,
	last_seen DATETIME NOT NULL,
	address TEXT NOT NULL,
	revision INTEGER,
	datapath TEXT NOT NULL,
	software TEXT NOT NULL,
	drops JSON NOT NULL,
	CONSTRAINT pk_sightings PRIMARY KEY (switch)
);
CREATE TABLE users (
	id INTEGER NOT NULL,
	name TEXT NOT NULL,
	password_hash TEXT NOT NULL,
	created_at DATETIME NOT NULL, role TEXT DEFAULT 'admin' NOT NULL, last_login_at DATETIME, totp_secret TEXT, totp_step INTEGER,
	CONSTRAINT pk_users PRIMARY KEY (id),
	CONSTRAINT uq_users_name UNIQUE (name)
);
INSERT INTO "users" VALUES(1,'admin','$argon2id$v=19$m=65536,t=3,p=4$VuWvRbAUb8RhanrGBPs8nA$DmzlQZ3wP6j4im+Gg6cmNSb7jSBtCluUaidsDwxQJx4','2026-01-02 03:04:05.000000','admin',NULL,NULL,NULL);
INSERT INTO "users" VALUES(2,'olga','$argon2id$v=19$m=65536,t=3,p=4$VuWvRbAUb8RhanrGBPs8nA$DmzlQZ3wP6j4im+Gg6cmNSb7jSBtCluUaidsDwxQJx4','2026-01-02 03:04:05.000000','operator','2026-01-02 03:04:05.000000','AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA',58910768);
CREATE INDEX ix_audit_anonymous ON audit (anonymous, id);
COMMIT;
