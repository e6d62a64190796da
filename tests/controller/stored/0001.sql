BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE api_tokens (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	user_id INTEGER NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_api_tokens PRIMARY KEY (id),
	CONSTRAINT uq_api_tokens_digest UNIQUE (digest),
	CONSTRAINT fk_api_tokens_user_id FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "api_tokens" VALUES(1,'92e652cd1c8dfae92a76ebaeff0db4049c6367382dcf21fb7f092aa950dbd193',1,'2026-01-02 03:04:05.000000');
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
CREATE TABLE enrolment_tokens (
	id INTEGER NOT NULL,
	digest TEXT NOT NULL,
	switch TEXT NOT NULL,
	author TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	expires_at DATETIME NOT NULL,
	used_at DATETIME,
	CONSTRAINT pk_enrolment_tokens PRIMARY KEY (id),
	CONSTRAINT uq_enrolment_tokens_digest UNIQUE (digest)
);
INSERT INTO "enrolment_tokens" VALUES(1,'da89ef742feda01f31c5aab24714d49582f93c2bf2d998ae442090b2c571a58c','ohio','admin','2026-01-02 03:04:05.000000','2026-02-01 03:04:05.000000','2026-01-02 03:04:05.000000');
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
INSERT INTO "enrolments" VALUES(1,'ohio','b61bd31537923020','-----BEGIN PUBLIC KEY-----
MHYwEAYHKoZIzj0CAQYFK4EEACIDYgAEbF2f/SrYgcJVg625cyjfQAJm+HMDDxVf
zhXz1ogNJGfoBzPqVDtdzfB+BDQiolXJ+gWYgJB+a0fnFaX8oOvTT1Y7QhuVxe3H
x7chaAKuUXZU77EG7ulEngv58bFJRtBi
-----END PUBLIC KEY-----
','-----BEGIN CERTIFICATE-----
MIIB6jCCAZCgAwIBAgIUZitC14POq/QmnJGLKcsKq60a4v8wCgYIKoZIzj0EAwIw
HTEbMBkGA1UEAwwSaGlwd2FuIENBIGJkMWZhOGI3MCAXDTcwMDEwMTAwMDAwMFoY
Dzk5OTkxMjMxMjM1OTU5WjAPMQ0wCwYDVQQDDARvaGlvMFkwEwYHKoZIzj0CAQYI
KoZIzj0DAQcDQgAEvZN9QcfVEZ9/IGSi/OaruYQXSojIcCGf/kZ0EoJPPmsU12wS
+s1cBNO7D94z3UGS3lUAEzyCp2DQe1Cuupa2a6OBuTCBtjAMBgNVHRMBAf8EAjAA
MA4GA1UdDwEB/wQEAwIHgDAdBgNVHQ4EFgQUEKvd7RUtrDC12bpwv2np76lCUyEw
HwYDVR0jBBgwFoAUwk9SmfhfdFS09vHvsL9BlDjwBlkwQQYDVR0RBDowOIcQIAEA
Ipj5xCq2G9MVN5IwIIYkdXJuOmhpcHdhbjpkYXRhcGF0aDpiNjFiZDMxNTM3OTIz
MDIwMBMGA1UdJQQMMAoGCCsGAQUFBwMCMAoGCCqGSM49BAMCA0gAMEUCIAul7AqT
Yl7E1EEokwKioQSv0iIkJUGOv2UDE97l0BptAiEA2v1iZ2HsNdCxEW9yv6oVuEL5
OT5/V9Vw2PHdD4AyQLM=
-----END CERTIFICATE-----
','2026-01-02 03:04:05.000000');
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
INSERT INTO "number_series" VALUES('switches',3);
INSERT INTO "number_series" VALUES('networks',1);
INSERT INTO "number_series" VALUES('ports/east',1);
INSERT INTO "number_series" VALUES('ports/ohio',1);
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
INSERT INTO "numbers" VALUES('ports/east','lan0',1);
INSERT INTO "numbers" VALUES('ports/ohio','lan0',1);
CREATE TABLE revisions (
	number INTEGER NOT NULL,
	created_at DATETIME NOT NULL,
	author TEXT NOT NULL,
	intent TEXT NOT NULL,
	CONSTRAINT pk_revisions PRIMARY KEY (number)
);
INSERT INTO "revisions" VALUES(0,'2026-12-25 10:46:27.672770','','{}');
INSERT INTO "revisions" VALUES(1,'2026-01-02 03:04:05.000000','admin','{"switches":{"east":{"name":"east","role":"hub","endpoint":null,"hubs":[],"description":""},"idaho":{"name":"idaho","role":"spoke","endpoint":null,"hubs":[],"description":""}},"networks":{}}');
INSERT INTO "revisions" VALUES(2,'2026-01-02 03:04:05.000000','admin','{"switches":{"east":{"name":"east","role":"hub","endpoint":{"host":"east.example.net","port":10501},"hubs":[],"description":""},"ohio":{"name":"ohio","role":"spoke","endpoint":null,"hubs":["east"],"description":"Pump hall"}},"networks":{"plant":{"name":"plant","ports":[{"switch":"east","interface":"lan0"},{"switch":"ohio","interface":"lan0"}],"description":"Controls"}}}');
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
INSERT INTO "sightings" VALUES('ohio','2026-01-02 03:04:05.000000','192.0.2.7',2,'kernel','0.1.0','{"cleartext": 0, "replayed": 2, "unauthentic": 0, "unknown_spi": 0, "malformed": 0, "unkeyed": 0, "unsent": 0}');
CREATE TABLE users (
	id INTEGER NOT NULL,
	name TEXT NOT NULL,
	password_hash TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	CONSTRAINT pk_users PRIMARY KEY (id),
	CONSTRAINT uq_users_name UNIQUE (name)
);
INSERT INTO "users" VALUES(1,'admin','$argon2id$v=19$m=65536,t=3,p=4$VuWvRbAUb8RhanrGBPs8nA$DmzlQZ3wP6j4im+Gg6cmNSb7jSBtCluUaidsDwxQJx4','2026-01-02 03:04:05.000000');
COMMIT;
