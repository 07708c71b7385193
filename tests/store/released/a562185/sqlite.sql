BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE approvals (
	id INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	reason TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	jobs JSON NOT NULL, 
	buys TEXT NOT NULL, 
	amounts JSON NOT NULL, 
	ceilings JSON NOT NULL, 
	created_at INTEGER NOT NULL, 
	expires_at INTEGER NOT NULL, 
	closed_at INTEGER, 
	closed_by TEXT, 
	done_if_approved INTEGER, 
	done_if_denied INTEGER, 
	CONSTRAINT pk_approvals PRIMARY KEY (id)
);
INSERT INTO "approvals" VALUES(1,'approved','$0.908333 over the job:9 cap buys 1 new small node: approved by root','job:9','[9]','1 new small node','{"0": 908333}','{"0": 1008333}',1773185830,1773272230,1773187320,'root',1773187740,NULL);
INSERT INTO "approvals" VALUES(2,'pending','$9.266668 over the project:genomics cap buys 4 new small nodes','project:genomics','[10, 11, 12, 13]','4 new small nodes','{"1772323200": 9266668}','{"1772323200": 13266668}',1773187321,1773273721,NULL,NULL,1773188021,NULL);
CREATE TABLE events (
	id INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	subject TEXT NOT NULL, 
	state TEXT, 
	message TEXT NOT NULL, 
	CONSTRAINT pk_events PRIMARY KEY (id)
);
INSERT INTO "events" VALUES(1,1773185400,'plan p1','active','option fastest accepted');
INSERT INTO "events" VALUES(2,1773185400,'job j1','queued','');
INSERT INTO "events" VALUES(3,1773185400,'job j2','queued','');
INSERT INTO "events" VALUES(4,1773185400,'job j3','queued','');
INSERT INTO "events" VALUES(5,1773185400,'job j4','queued','');
INSERT INTO "events" VALUES(6,1773185400,'node n-b3f3f137f1','launching','no free slot for job 1');
INSERT INTO "events" VALUES(7,1773185400,'node n-fe3b3e6a78','launching','no free slot for job 1');
INSERT INTO "events" VALUES(8,1773185400,'node n-0c51a11281','launching','no free slot for jobs 5-6');
INSERT INTO "events" VALUES(9,1773185400,'node n-c96947b0e1','launching','no free slot for job 7');
INSERT INTO "events" VALUES(10,1773185400,'node n-61593c7a0a','launching','no free slot for job 8');
INSERT INTO "events" VALUES(11,1773185400,'node n-b3f3f137f1','booting','EC2 started i-0000');
INSERT INTO "events" VALUES(12,1773185400,'node n-fe3b3e6a78','booting','EC2 started i-0001');
INSERT INTO "events" VALUES(13,1773185400,'node n-0c51a11281','booting','EC2 started i-0002');
INSERT INTO "events" VALUES(14,1773185400,'node n-c96947b0e1','booting','EC2 started i-0003');
INSERT INTO "events" VALUES(15,1773185400,'node n-61593c7a0a','booting','EC2 started i-0004');
INSERT INTO "events" VALUES(16,1773185400,'node n-b3f3f137f1','joining','Grid Engine expects it as ip-10-0-0-4');
INSERT INTO "events" VALUES(17,1773185400,'node n-fe3b3e6a78','joining','Grid Engine expects it as ip-10-0-0-5');
INSERT INTO "events" VALUES(18,1773185400,'node n-0c51a11281','joining','Grid Engine expects it as ip-10-0-0-6');
INSERT INTO "events" VALUES(19,1773185400,'node n-c96947b0e1','joining','Grid Engine expects it as ip-10-0-0-7');
INSERT INTO "events" VALUES(20,1773185400,'node n-61593c7a0a','joining','Grid Engine expects it as ip-10-0-0-8');
INSERT INTO "events" VALUES(21,1773185520,'node n-b3f3f137f1','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(22,1773185520,'node n-fe3b3e6a78','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(23,1773185520,'node n-0c51a11281','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(24,1773185520,'node n-c96947b0e1','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(25,1773185520,'node n-61593c7a0a','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(26,1773185520,'job j1','running','');
INSERT INTO "events" VALUES(27,1773185520,'job j2','running','');
INSERT INTO "events" VALUES(28,1773185520,'job j3','running','');
INSERT INTO "events" VALUES(29,1773185520,'job j4','running','');
INSERT INTO "events" VALUES(30,1773185580,'job j2','awaiting_result','');
INSERT INTO "events" VALUES(31,1773185640,'job j2','failed','exit status 3');
INSERT INTO "events" VALUES(32,1773185700,'node n-b3f3f137f1','retiring','it is idle, and bills by the second');
INSERT INTO "events" VALUES(33,1773185700,'node n-fe3b3e6a78','retiring','it is idle, and bills by the second');
INSERT INTO "events" VALUES(34,1773185700,'node n-b3f3f137f1','terminating','it is idle, and bills by the second');
INSERT INTO "events" VALUES(35,1773185700,'node n-fe3b3e6a78','terminating','it is idle, and bills by the second');
INSERT INTO "events" VALUES(36,1773185700,'job j1','succeeded','');
INSERT INTO "events" VALUES(37,1773185700,'plan p1','succeeded','it ended by its deadline');
INSERT INTO "events" VALUES(38,1773185710,'node n-b3f3f137f1','vacating','EC2 confirms that the instance has ended');
INSERT INTO "events" VALUES(39,1773185710,'node n-fe3b3e6a78','vacating','EC2 confirms that the instance has ended');
INSERT INTO "events" VALUES(40,1773185710,'node n-b3f3f137f1','terminated','it is idle, and bills by the second');
INSERT INTO "events" VALUES(41,1773185710,'node n-fe3b3e6a78','terminated','it is idle, and bills by the second');
INSERT INTO "events" VALUES(42,1773185820,'job j5','queued','');
INSERT INTO "events" VALUES(43,1773185830,'node n-0c51a11281','vacating','Server.InternalError');
INSERT INTO "events" VALUES(44,1773185830,'node n-c96947b0e1','vacating','Server.InternalError');
INSERT INTO "events" VALUES(45,1773185830,'approval 1','pending','$0.908333 over the job:9 cap buys 1 new small node');
INSERT INTO "events" VALUES(46,1773185830,'node n-0c51a11281','terminated','Server.InternalError');
INSERT INTO "events" VALUES(47,1773185830,'node n-c96947b0e1',NULL,'Grid Engine job 7 failed: ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable');
INSERT INTO "events" VALUES(48,1773185830,'node n-c96947b0e1','terminated','Server.InternalError');
INSERT INTO "events" VALUES(49,1773185830,'job j3','queued','last run: requeued, because ip-10-0-0-6 ended under it: Server.InternalError');
INSERT INTO "events" VALUES(50,1773185830,'job j4','failed','ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable');
INSERT INTO "events" VALUES(51,1773185830,'site',NULL,'Job 9 is over budget, and waiting for an approval.');
INSERT INTO "events" VALUES(52,1773185890,'node n-7212326c89','launching','no free slot for job 6');
INSERT INTO "events" VALUES(53,1773185890,'node n-7212326c89','booting','EC2 started i-0005');
INSERT INTO "events" VALUES(54,1773185890,'node n-7212326c89','joining','Grid Engine expects it as ip-10-0-0-4');
INSERT INTO "events" VALUES(55,1773186010,'node n-7212326c89','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(56,1773186010,'node n-61593c7a0a','draining','the budget could not see another job through on it');
INSERT INTO "events" VALUES(57,1773186010,'node n-7212326c89','draining','the budget could not see another job through on it');
INSERT INTO "events" VALUES(58,1773186010,'job j3','running','last run: requeued, because ip-10-0-0-6 ended under it: Server.InternalError');
INSERT INTO "events" VALUES(59,1773186910,'node n-7212326c89','retiring','it is idle, and bills by the second');
INSERT INTO "events" VALUES(60,1773186910,'node n-7212326c89','terminating','it is idle, and bills by the second');
INSERT INTO "events" VALUES(61,1773186910,'job j3','succeeded','');
INSERT INTO "events" VALUES(62,1773186920,'node n-7212326c89','vacating','EC2 confirms that the instance has ended');
INSERT INTO "events" VALUES(63,1773186920,'node n-7212326c89','terminated','it is idle, and bills by the second');
INSERT INTO "events" VALUES(64,1773187320,'approval 1','approved','$0.908333 over the job:9 cap buys 1 new small node: approved by root');
INSERT INTO "events" VALUES(65,1773187321,'node n-f349f1ca46','launching','no free slot for job 9');
INSERT INTO "events" VALUES(66,1773187321,'approval 2','pending','$9.266668 over the project:genomics cap buys 4 new small nodes');
INSERT INTO "events" VALUES(67,1773187321,'node n-f349f1ca46','booting','EC2 started i-0006');
INSERT INTO "events" VALUES(68,1773187321,'node n-f349f1ca46','joining','Grid Engine expects it as ip-10-0-0-4');
INSERT INTO "events" VALUES(69,1773187321,'site',NULL,'Job 10 and 3 others are over budget, and waiting for an approval.');
INSERT INTO "events" VALUES(70,1773187381,'node n-f349f1ca46','ready','its sge_execd has reported');
INSERT INTO "events" VALUES(71,1773187381,'node n-f349f1ca46','draining','the budget could not see another job through on it');
INSERT INTO "events" VALUES(72,1773187381,'job j5','running','');
CREATE TABLE interruptions (
	grid_id INTEGER NOT NULL, 
	task INTEGER NOT NULL, 
	node TEXT NOT NULL, 
	at INTEGER NOT NULL, 
	cause TEXT NOT NULL, 
	requeued BOOLEAN NOT NULL, 
	CONSTRAINT pk_interruptions PRIMARY KEY (grid_id, task, node), 
	CONSTRAINT fk_interruptions_node FOREIGN KEY(node) REFERENCES nodes (id)
);
INSERT INTO "interruptions" VALUES(6,0,'n-0c51a11281',1773185830,'requeued, because ip-10-0-0-6 ended under it: Server.InternalError',1);
INSERT INTO "interruptions" VALUES(7,0,'n-c96947b0e1',1773185830,'ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable',0);
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	reason TEXT, 
	user TEXT NOT NULL, 
	name TEXT NOT NULL, 
	workdir TEXT NOT NULL, 
	cap INTEGER, 
	"plan" INTEGER, 
	idempotency_key TEXT, 
	fingerprint TEXT NOT NULL, 
	submission JSON, 
	understood JSON NOT NULL, 
	grid_id INTEGER, 
	watched BOOLEAN NOT NULL, 
	in_queue JSON NOT NULL, 
	task_counts JSON NOT NULL, 
	error TEXT, 
	accounting_offset INTEGER NOT NULL, 
	submitted_at INTEGER NOT NULL, 
	attempted_at INTEGER NOT NULL, 
	missing_since INTEGER, 
	cancelled_at INTEGER, 
	finished_at INTEGER, 
	CONSTRAINT pk_jobs PRIMARY KEY (id), 
	CONSTRAINT fk_jobs_plan FOREIGN KEY("plan") REFERENCES plans (id)
);
INSERT INTO "jobs" VALUES(1,'succeeded',NULL,'daemon','job','/',NULL,1,'job 1 of plan p1','6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b',NULL,'{"name": "job", "tasks": "1-4", "native_options": " -tc 4  ", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}',1,0,'{}','{"succeeded": 4}',NULL,5,1773185400,1773185400,1773185700,NULL,1773185700);
INSERT INTO "jobs" VALUES(2,'failed','exit status 3','daemon','job','/',NULL,NULL,NULL,'0ae9e172982c834d9365f8e20ac4c1012a22d88a3deb2501e8d54220122a62e7',NULL,'{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}',5,0,'{}','{"failed": 1}',NULL,1,1773185400,1773185400,1773185580,NULL,1773185640);
INSERT INTO "jobs" VALUES(3,'succeeded',NULL,'daemon','job','/',NULL,NULL,NULL,'6b03906e3932358a2db6bc6fed74b8bd2972794a6b3be36c1efdb298b6690d1c',NULL,'{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "y"}, "only_tasks": null}',6,0,'{}','{"succeeded": 1}',NULL,8,1773185400,1773185400,1773186910,NULL,1773186910);
INSERT INTO "jobs" VALUES(4,'failed','ip-10-0-0-7 ended under it: Server.InternalError, and it is not rerunnable','daemon','job','/',NULL,NULL,NULL,'52c2d0680cc61e2722ff5a0e5a26a6607c4c204a2f73e766a97394f8ad02fcb1',NULL,'{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}',7,0,'{}','{"failed": 1}',NULL,5,1773185400,1773185400,1773185830,NULL,1773185830);
INSERT INTO "jobs" VALUES(5,'running',NULL,'daemon','job','/',100000,NULL,NULL,'8d8cb315248dd98d23e664ce7274934f0adf96191997c87558df4c9642c42eea',NULL,'{"name": "job", "tasks": "0", "native_options": "", "directory": "/", "stdout": null, "stderr": null, "merged": false, "placement": {"restart": "n"}, "only_tasks": null}',9,1,'{"running": "0"}','{"running": 1}',NULL,8,1773185820,1773185820,NULL,NULL,NULL);
CREATE TABLE ledger (
	id INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	entry VARCHAR(32) NOT NULL, 
	amount INTEGER NOT NULL, 
	day INTEGER NOT NULL, 
	node TEXT, 
	job INTEGER, 
	user TEXT, 
	project TEXT, 
	scope TEXT, 
	CONSTRAINT pk_ledger PRIMARY KEY (id), 
	CONSTRAINT fk_ledger_node FOREIGN KEY(node) REFERENCES nodes (id)
);
INSERT INTO "ledger" VALUES(1,1773185400,'reserve',500000,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(2,1773185400,'reserve',62500,1773187200,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(3,1773185400,'reserve',500000,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(4,1773185400,'reserve',62500,1773187200,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(5,1773185400,'reserve',500000,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(6,1773185400,'reserve',62500,1773187200,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(7,1773185400,'reserve',500000,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(8,1773185400,'reserve',62500,1773187200,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(9,1773185400,'reserve',1900000,1773100800,'n-61593c7a0a',8,'nobody','genomics',NULL);
INSERT INTO "ledger" VALUES(10,1773185460,'settle',16667,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(11,1773185460,'settle',16667,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(12,1773185460,'settle',16667,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(13,1773185460,'settle',16667,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(14,1773185460,'settle',1900000,1773100800,'n-61593c7a0a',8,'nobody','genomics',NULL);
INSERT INTO "ledger" VALUES(15,1773185460,'reserve',62500,1773187200,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(16,1773185460,'reserve',62500,1773187200,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(17,1773185460,'reserve',62500,1773187200,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(18,1773185460,'reserve',62500,1773187200,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(19,1773185520,'settle',16667,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(20,1773185520,'settle',16667,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(21,1773185520,'settle',16667,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(22,1773185520,'settle',16667,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(23,1773185580,'settle',16666,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(24,1773185580,'settle',16666,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(25,1773185580,'settle',16666,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(26,1773185580,'settle',16666,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(27,1773185640,'settle',16667,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(28,1773185640,'settle',16667,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(29,1773185640,'settle',16667,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(30,1773185640,'settle',16667,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(31,1773185700,'settle',16667,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(32,1773185700,'settle',16667,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(33,1773185700,'settle',16667,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(34,1773185700,'settle',16667,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(35,1773185700,'reserve',625000,1773187200,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(36,1773185700,'reserve',625000,1773187200,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(37,1773185700,'settle',278,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(38,1773185700,'release',416388,1773100800,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(39,1773185700,'release',125000,1773187200,'n-b3f3f137f1',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(40,1773185700,'settle',278,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(41,1773185700,'release',416388,1773100800,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(42,1773185700,'release',125000,1773187200,'n-fe3b3e6a78',1,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(43,1773185710,'settle',2778,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(44,1773185710,'settle',2778,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(45,1773185770,'settle',16666,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(46,1773185770,'settle',16666,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(47,1773185830,'settle',14167,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(48,1773185830,'release',383055,1773100800,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(49,1773185830,'release',750000,1773187200,'n-0c51a11281',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(50,1773185830,'settle',14167,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(51,1773185830,'release',383055,1773100800,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(52,1773185830,'release',750000,1773187200,'n-c96947b0e1',7,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(53,1773185890,'reserve',363889,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(54,1773185890,'reserve',750000,1773187200,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(55,1773185950,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(56,1773186010,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(57,1773186070,'settle',16666,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(58,1773186130,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(59,1773186130,'reserve',125000,1773187200,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(60,1773186190,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(61,1773186250,'settle',16666,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(62,1773186310,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(63,1773186370,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(64,1773186430,'settle',16666,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(65,1773186490,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(66,1773186550,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(67,1773186610,'settle',16666,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(68,1773186610,'reserve',125000,1773187200,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(69,1773186670,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(70,1773186730,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(71,1773186790,'settle',16666,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(72,1773186850,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(73,1773186910,'settle',16667,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(74,1773186910,'settle',278,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(75,1773186910,'release',80277,1773100800,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(76,1773186910,'release',1000000,1773187200,'n-7212326c89',6,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(77,1773187320,'grant',908333,1773187200,NULL,9,NULL,NULL,'job:9');
INSERT INTO "ledger" VALUES(78,1773187321,'reserve',916667,1773187200,'n-f349f1ca46',9,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(79,1773187381,'settle',16667,1773187200,'n-f349f1ca46',9,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(80,1773187441,'settle',16667,1773187200,'n-f349f1ca46',9,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(81,1773187441,'release',16667,1773187200,'n-f349f1ca46',9,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(82,1773187501,'settle',16666,1773187200,'n-f349f1ca46',9,'daemon',NULL,NULL);
INSERT INTO "ledger" VALUES(83,1773187561,'settle',16667,1773187200,'n-f349f1ca46',9,'daemon',NULL,NULL);
CREATE TABLE logins (
	hash TEXT NOT NULL, 
	token INTEGER NOT NULL, 
	expires_at INTEGER NOT NULL, 
	CONSTRAINT pk_logins PRIMARY KEY (hash), 
	CONSTRAINT fk_logins_token FOREIGN KEY(token) REFERENCES tokens (id)
);
CREATE TABLE market_contracts (
	id INTEGER NOT NULL, 
	"order" INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	project TEXT NOT NULL, 
	service TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	amount INTEGER NOT NULL, 
	start INTEGER NOT NULL, 
	"end" INTEGER NOT NULL, 
	retry_at INTEGER NOT NULL, 
	nodes INTEGER NOT NULL, 
	hold JSON NOT NULL, 
	holds INTEGER NOT NULL, 
	reason TEXT, 
	reservation INTEGER, 
	impaired_since INTEGER, 
	CONSTRAINT pk_market_contracts PRIMARY KEY (id), 
	CONSTRAINT fk_market_contracts_order FOREIGN KEY("order") REFERENCES market_orders (id)
);
CREATE TABLE market_credits (
	id INTEGER NOT NULL, 
	at INTEGER NOT NULL, 
	project TEXT NOT NULL, 
	available INTEGER NOT NULL, 
	escrowed INTEGER NOT NULL, 
	cause TEXT NOT NULL, 
	CONSTRAINT pk_market_credits PRIMARY KEY (id)
);
CREATE TABLE market_orders (
	id INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	side VARCHAR(32) NOT NULL, 
	market VARCHAR(32) NOT NULL, 
	project TEXT NOT NULL, 
	user TEXT NOT NULL, 
	items JSON NOT NULL, 
	placed_at INTEGER NOT NULL, 
	expires_at INTEGER NOT NULL, 
	reason TEXT, 
	value INTEGER, 
	price INTEGER, 
	CONSTRAINT pk_market_orders PRIMARY KEY (id)
);
CREATE TABLE market_projects (
	name TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	traders JSON NOT NULL, 
	CONSTRAINT pk_market_projects PRIMARY KEY (name)
);
CREATE TABLE market_trades (
	id INTEGER NOT NULL, 
	contract INTEGER NOT NULL, 
	sell INTEGER, 
	seller TEXT NOT NULL, 
	market VARCHAR(32) NOT NULL, 
	slots INTEGER NOT NULL, 
	amount INTEGER NOT NULL, 
	start INTEGER NOT NULL, 
	"end" INTEGER NOT NULL, 
	CONSTRAINT pk_market_trades PRIMARY KEY (id), 
	CONSTRAINT fk_market_trades_contract FOREIGN KEY(contract) REFERENCES market_contracts (id), 
	CONSTRAINT fk_market_trades_sell FOREIGN KEY(sell) REFERENCES market_orders (id)
);
CREATE TABLE nodes (
	id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	state VARCHAR(32) NOT NULL, 
	reason TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	subnet TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	resources JSON NOT NULL, 
	spot BOOLEAN NOT NULL, 
	price_per_hour INTEGER NOT NULL, 
	billing_seconds INTEGER NOT NULL, 
	launched_at INTEGER NOT NULL, 
	request JSON, 
	calls INTEGER NOT NULL, 
	called_at INTEGER NOT NULL, 
	instance_id TEXT, 
	host TEXT, 
	payer_job INTEGER NOT NULL, 
	payer_user TEXT NOT NULL, 
	payer_project TEXT, 
	lease_until INTEGER NOT NULL, 
	told_until INTEGER NOT NULL, 
	settled_until INTEGER NOT NULL, 
	ended_at INTEGER, 
	end_cause TEXT, 
	enrolment_hash TEXT, 
	secret_hash TEXT, 
	beats INTEGER NOT NULL, 
	heard_at INTEGER, 
	reports_busy BOOLEAN NOT NULL, 
	fault TEXT, 
	closed_because TEXT, 
	console TEXT, booking INTEGER, 
	CONSTRAINT pk_nodes PRIMARY KEY (id)
);
INSERT INTO "nodes" VALUES('n-b3f3f137f1',1,'terminated','it is idle, and bills by the second','small','subnet-a',2,'{"local_only": "false"}',0,1000000,1,1773185400,NULL,1,1773185400,'i-0000','ip-10-0-0-4',1,'daemon',NULL,1773185941,1773187650,1773185701,1773185701,'it is idle, and bills by the second',NULL,'6c1c42b4bd43dcf0647440bc1c75aff52987caa1ff704eeb844214a0b8195622',8,1773185671,0,NULL,NULL,NULL,NULL);
INSERT INTO "nodes" VALUES('n-fe3b3e6a78',2,'terminated','it is idle, and bills by the second','small','subnet-a',2,'{"local_only": "false"}',0,1000000,1,1773185400,NULL,1,1773185400,'i-0001','ip-10-0-0-5',1,'daemon',NULL,1773185941,1773187650,1773185701,1773185701,'it is idle, and bills by the second',NULL,'145e33822afe0fd37efa225241690b542c77a2c58eed184ea942d07976203ebe',8,1773185671,0,NULL,NULL,NULL,NULL);
INSERT INTO "nodes" VALUES('n-0c51a11281',3,'terminated','Server.InternalError','small','subnet-a',2,'{"local_only": "false"}',0,1000000,1,1773185400,NULL,1,1773185400,'i-0002','ip-10-0-0-6',6,'daemon',NULL,1773189900,1773189900,1773185821,1773185821,'Server.InternalError',NULL,'6e0ce339ab24754f2a874582fefde47de12ac0fc111f01550d108761125aada2',12,1773185791,1,NULL,NULL,NULL,NULL);
INSERT INTO "nodes" VALUES('n-c96947b0e1',4,'terminated','Server.InternalError','small','subnet-a',2,'{"local_only": "false"}',0,1000000,1,1773185400,NULL,1,1773185400,'i-0003','ip-10-0-0-7',7,'daemon',NULL,1773189900,1773189900,1773185821,1773185821,'Server.InternalError',NULL,'b68e72265ebda4ddd70f5be34b070535021d3b1002cfa7023464212d070e1176',12,1773185791,1,NULL,NULL,NULL,NULL);
INSERT INTO "nodes" VALUES('n-61593c7a0a',5,'draining','the budget could not see another job through on it','wide','subnet-a',4,'{"local_only": "false"}',0,1900000,3600,1773185400,NULL,1,1773185400,'i-0004','ip-10-0-0-8',8,'nobody','genomics',1773189000,1773189000,1773187561,NULL,NULL,NULL,'660ad1a159d3c0abf9992f7bb1eeeae92261223eb247380b58140210c3fee65f',72,1773187591,1,NULL,NULL,NULL,NULL);
INSERT INTO "nodes" VALUES('n-7212326c89',6,'terminated','it is idle, and bills by the second','small','subnet-a',2,'{"local_only": "false"}',0,1000000,1,1773185890,NULL,1,1773185890,'i-0005','ip-10-0-0-4',6,'daemon',NULL,1773187151,1773190800,1773186911,1773186911,'it is idle, and bills by the second',NULL,'4bdf75db826bc3996ae35871df6f61ecbff8fcf2ab5c00d0cf863845063dc4c0',32,1773186901,0,NULL,NULL,NULL,NULL);
INSERT INTO "nodes" VALUES('n-f349f1ca46',7,'draining','the budget could not see another job through on it','small','subnet-a',2,'{"local_only": "false"}',0,1000000,1,1773187321,NULL,1,1773187321,'i-0006','ip-10-0-0-4',9,'daemon',NULL,1773190561,1773190561,1773187561,NULL,NULL,NULL,'696510baf4614b8d6f106c93544e17904eb0ab3702bbff444777cb7152697c7a',8,1773187591,1,NULL,NULL,NULL,NULL);
CREATE TABLE notices (
	id TEXT NOT NULL, 
	at INTEGER NOT NULL, 
	"to" TEXT, 
	event TEXT NOT NULL, 
	title TEXT NOT NULL, 
	text TEXT NOT NULL, 
	link TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at INTEGER NOT NULL, 
	CONSTRAINT pk_notices PRIMARY KEY (id)
);
CREATE TABLE plans (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	state VARCHAR(32) NOT NULL, 
	reason TEXT, 
	user TEXT NOT NULL, 
	name TEXT NOT NULL, 
	deadline INTEGER NOT NULL, 
	cap INTEGER, 
	stages JSON NOT NULL, 
	submissions JSON, 
	quoted_at INTEGER NOT NULL, 
	quotes JSON NOT NULL, 
	accepted JSON, 
	terms JSON, 
	answers INTEGER NOT NULL, 
	stage INTEGER NOT NULL, 
	jobs_due INTEGER NOT NULL, 
	rerun_tasks TEXT, 
	task_limit INTEGER NOT NULL, 
	estimate JSON NOT NULL, 
	forecast JSON, 
	trouble VARCHAR(32), 
	question TEXT, 
	asked_at INTEGER, 
	alternatives JSON NOT NULL, 
	stuck_hosts JSON NOT NULL, 
	on_stuck VARCHAR(32), 
	on_failure VARCHAR(32)
);
INSERT INTO "plans" VALUES(1,'succeeded','it ended by its deadline','daemon','job',1773199800,NULL,'[{"request": ["daemon", 1, null, null, null, 0, [], []], "tasks": 4, "estimate": {"seconds": 200.0, "source": "given", "doubt": 0.15, "scatter": 0.25}, "most_at_once": null, "reruns": false, "running": {}, "stuck_until": {}}]',NULL,1773185400,'[{"id": "cheapest", "pool": "small", "width": 2, "nodes": 1, "cost": 159167, "least_cost": 144445, "most_cost": 175834, "needs": 241945, "finish_at": 1773185943, "earliest_at": 1773185868, "latest_at": 1773186072, "meets_deadline": true, "needs_approval": false}, {"id": "fastest", "pool": "small", "width": 4, "nodes": 2, "cost": 207224, "least_cost": 192778, "most_cost": 227946, "needs": 356112, "finish_at": 1773185769, "earliest_at": 1773185696, "latest_at": 1773185866, "meets_deadline": true, "needs_approval": false}]','{"id": "fastest", "pool": "small", "width": 4, "nodes": 2, "cost": 207224, "least_cost": 192778, "most_cost": 227946, "needs": 356112, "finish_at": 1773185769, "earliest_at": 1773185696, "latest_at": 1773185866, "meets_deadline": true, "needs_approval": false}','{"pool": "small", "width": 4, "allowance": 227946, "keeps_deadline": true}',0,0,1,NULL,4,'{"seconds": 200.0, "source": "given", "doubt": 0.15, "scatter": 0.25}','{"id": "forecast", "pool": "small", "width": 4, "nodes": 2, "cost": 161668, "least_cost": 150000, "most_cost": 178334, "needs": 177222, "finish_at": 1773185710, "earliest_at": 1773185642, "latest_at": 1773185807, "meets_deadline": true, "needs_approval": false}',NULL,NULL,NULL,'[]','[]',NULL,NULL);
CREATE TABLE rests (
	pool TEXT NOT NULL, 
	subnet TEXT NOT NULL, 
	until INTEGER NOT NULL, 
	refusals INTEGER NOT NULL, 
	reason TEXT NOT NULL, 
	CONSTRAINT pk_rests PRIMARY KEY (pool, subnet)
);
CREATE TABLE results (
	job INTEGER NOT NULL, 
	task INTEGER NOT NULL, 
	failure TEXT, 
	exit_status INTEGER, 
	host TEXT, 
	conclusive BOOLEAN NOT NULL, 
	runtime INTEGER NOT NULL, 
	CONSTRAINT pk_results PRIMARY KEY (job, task), 
	CONSTRAINT fk_results_job FOREIGN KEY(job) REFERENCES jobs (id)
);
INSERT INTO "results" VALUES(2,0,'exit status 3',3,'ip-10-0-0-6',1,100);
INSERT INTO "results" VALUES(1,1,NULL,0,'ip-10-0-0-4',1,200);
INSERT INTO "results" VALUES(1,2,NULL,0,'ip-10-0-0-4',1,200);
INSERT INTO "results" VALUES(1,3,NULL,0,'ip-10-0-0-5',1,200);
INSERT INTO "results" VALUES(1,4,NULL,0,'ip-10-0-0-5',1,200);
INSERT INTO "results" VALUES(3,0,NULL,0,'ip-10-0-0-4',1,900);
CREATE TABLE samples (
	at INTEGER NOT NULL, 
	waiting INTEGER, 
	running INTEGER, 
	nodes INTEGER NOT NULL, 
	spent INTEGER NOT NULL, 
	committed INTEGER NOT NULL, 
	"limit" INTEGER NOT NULL, 
	CONSTRAINT pk_samples PRIMARY KEY (at)
);
INSERT INTO "samples" VALUES(1773185400,8,0,0,0,0,9000000);
INSERT INTO "samples" VALUES(1773185460,8,0,5,0,4150000,9000000);
INSERT INTO "samples" VALUES(1773185520,0,8,5,1966668,4400000,9000000);
INSERT INTO "samples" VALUES(1773185580,0,7,5,2033336,4400000,9000000);
INSERT INTO "samples" VALUES(1773185640,0,7,5,2100000,4400000,9000000);
INSERT INTO "samples" VALUES(1773185700,0,3,5,2166668,4400000,9000000);
INSERT INTO "samples" VALUES(1773185710,0,3,3,2233892,4567224,9000000);
INSERT INTO "samples" VALUES(1773185770,0,3,3,2239448,4567224,9000000);
INSERT INTO "samples" VALUES(1773185830,1,3,3,2272780,4567224,9000000);
INSERT INTO "samples" VALUES(1773185890,2,1,1,2301114,2301114,9000000);
INSERT INTO "samples" VALUES(1773185950,2,1,2,2301114,3415003,9000000);
INSERT INTO "samples" VALUES(1773186010,1,2,2,2317781,3415003,9000000);
INSERT INTO "samples" VALUES(1773186070,1,2,2,2334448,3415003,9000000);
INSERT INTO "samples" VALUES(1773186130,1,2,2,2351114,3415003,9000000);
INSERT INTO "samples" VALUES(1773186190,1,2,2,2367781,3540003,9000000);
INSERT INTO "samples" VALUES(1773186250,1,2,2,2384448,3540003,9000000);
INSERT INTO "samples" VALUES(1773186310,1,2,2,2401114,3540003,9000000);
INSERT INTO "samples" VALUES(1773186370,1,2,2,2417781,3540003,9000000);
INSERT INTO "samples" VALUES(1773186430,1,2,2,2434448,3540003,9000000);
INSERT INTO "samples" VALUES(1773186490,1,2,2,2451114,3540003,9000000);
INSERT INTO "samples" VALUES(1773186550,1,2,2,2467781,3540003,9000000);
INSERT INTO "samples" VALUES(1773186610,1,2,2,2484448,3540003,9000000);
INSERT INTO "samples" VALUES(1773186670,1,2,2,2501114,3665003,9000000);
INSERT INTO "samples" VALUES(1773186730,1,2,2,2517781,3665003,9000000);
INSERT INTO "samples" VALUES(1773186790,1,2,2,2534448,3665003,9000000);
INSERT INTO "samples" VALUES(1773186850,1,2,2,2551114,3665003,9000000);
INSERT INTO "samples" VALUES(1773186910,1,1,2,2567781,3665003,9000000);
INSERT INTO "samples" VALUES(1773186920,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773186980,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187040,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187100,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187160,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187220,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187280,1,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187321,5,1,1,2584726,2584726,9000000);
INSERT INTO "samples" VALUES(1773187381,4,2,2,2584726,3501393,9000000);
INSERT INTO "samples" VALUES(1773187441,4,2,2,2601393,3501393,9000000);
INSERT INTO "samples" VALUES(1773187501,4,2,2,2618060,3484726,9000000);
INSERT INTO "samples" VALUES(1773187561,4,2,2,2634726,3484726,9000000);
CREATE TABLE site (
	id INTEGER NOT NULL, 
	installation TEXT NOT NULL, 
	listener_key TEXT, 
	listener_certificate TEXT, 
	epoch INTEGER NOT NULL, 
	nodes_made INTEGER NOT NULL, 
	paused_because TEXT, 
	failed_boots INTEGER NOT NULL, 
	offered_at JSON NOT NULL, 
	ticked_at INTEGER, 
	report JSON, 
	verdicts JSON, 
	CONSTRAINT pk_site PRIMARY KEY (id)
);
INSERT INTO "site" VALUES(1,'95e933e9e04511e9',NULL,NULL,39,7,NULL,0,'{}',1773187561,'{"notes": ["Job 10 and 3 others are over budget, and waiting for an approval."], "alarms": [], "queue": {"tasks": {"queued": 4, "held": 0, "error": 0, "running": 2}, "used": {"local": 0, "ip-10-0-0-8": 4, "ip-10-0-0-4": 2}}, "tunnels": {}}','{"at": 1773187561, "newest": 13, "groups": [["nobody", ["running", "Nothing of it is waiting.", false, true], "8"], ["daemon", ["running", "Nothing of it is waiting.", false, true], "9"], ["daemon", ["over budget, and waiting for an approval", "See `gridburst approvals`.", true, false], "10-13:1"]]}');
CREATE TABLE tokens (
	id INTEGER NOT NULL, 
	hash TEXT NOT NULL, 
	user TEXT NOT NULL, 
	role VARCHAR(32) NOT NULL, 
	created_at INTEGER NOT NULL, 
	revoked_at INTEGER, 
	CONSTRAINT pk_tokens PRIMARY KEY (id), 
	CONSTRAINT uq_tokens_hash UNIQUE (hash)
);
CREATE TABLE workloads (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind VARCHAR(32) NOT NULL, 
	user TEXT NOT NULL, 
	out TEXT NOT NULL, 
	"plan" INTEGER, 
	cap INTEGER, 
	jobs JSON NOT NULL, 
	to_submit JSON, 
	stopped_because TEXT, 
	CONSTRAINT fk_workloads_plan FOREIGN KEY("plan") REFERENCES plans (id) ON DELETE CASCADE
);
CREATE INDEX ix_approvals_state ON approvals (state);
CREATE INDEX ix_events_subject ON events (subject);
CREATE INDEX ix_nodes_instance_id ON nodes (instance_id);
CREATE INDEX ix_nodes_number ON nodes (number);
CREATE INDEX ix_nodes_state ON nodes (state);
CREATE INDEX ix_notices_due_at ON notices (due_at);
CREATE INDEX ix_plans_state ON plans (state);
CREATE INDEX ix_plans_user_quoted_at ON plans (user, quoted_at);
CREATE INDEX ix_jobs_grid_id ON jobs (grid_id);
CREATE INDEX ix_jobs_plan ON jobs ("plan");
CREATE INDEX ix_jobs_state_id ON jobs (state, id);
CREATE INDEX ix_jobs_user_id ON jobs (user, id);
CREATE UNIQUE INDEX ix_jobs_user_idempotency_key ON jobs (user, idempotency_key);
CREATE INDEX ix_jobs_user_state_id ON jobs (user, state, id);
CREATE INDEX ix_jobs_watched ON jobs (watched);
CREATE INDEX ix_ledger_day ON ledger (day);
CREATE INDEX ix_ledger_job ON ledger (job);
CREATE INDEX ix_ledger_node ON ledger (node);
CREATE INDEX ix_nodes_booking ON nodes (booking);
CREATE INDEX ix_market_credits_project ON market_credits (project);
CREATE INDEX ix_market_orders_state ON market_orders (state);
CREATE INDEX ix_market_orders_project ON market_orders (project);
CREATE INDEX ix_market_orders_placed_at ON market_orders (placed_at);
CREATE INDEX ix_market_contracts_state ON market_contracts (state);
CREATE INDEX ix_market_contracts_order ON market_contracts ("order");
CREATE INDEX ix_market_contracts_end ON market_contracts ("end");
CREATE INDEX ix_market_trades_contract ON market_trades (contract);
CREATE INDEX ix_market_trades_end ON market_trades ("end");
CREATE INDEX ix_workloads_user ON workloads (user);
CREATE INDEX ix_workloads_plan ON workloads ("plan");
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('plans',1);
COMMIT;
