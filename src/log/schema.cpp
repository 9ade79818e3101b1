#include <array>

#include "log/format.hpp"

namespace warpfold {
namespace {

// Users' logs were made by these scripts, so never change a released one: append another.
//
// Row ids mean something only within a file. Across files, a task is identified by its key, a run
// by its uid, a trial by its task and config, a final by its run and time, a source by its text, a
// recipe by its task, a use by its task and source, and a kernel set (table `covers`) by its key.
// "Last" always means by timestamp.
//
// A final supersedes only the earlier finals of its own log. A merged log may thus hold several
// current finals for a task, and finalists that another log found to be wrong.
//
// Where the next script replaces a table, this one declares only the columns that are carried over.
constexpr std::string_view kVersion2 = R"sql(
CREATE TABLE tasks (id, op, label, backend, device, units, arch, cache, meaning, problem, generator,
                    sizes, bytes);
CREATE TABLE covers (id, label, meaning, cache, backend, device, units, generator, ended);

CREATE TABLE runs (            -- One `warpfold tune` of a task.
  id        INTEGER PRIMARY KEY,
  task_id   INTEGER NOT NULL REFERENCES tasks,
  uid       TEXT NOT NULL UNIQUE DEFAULT (lower(hex(randomblob(16)))),
  started   TEXT NOT NULL,     -- UTC, like every time here.
  host      TEXT NOT NULL,
  driver    TEXT NOT NULL,
  strategy  TEXT NOT NULL,
  seed      INTEGER NOT NULL,
  copy_gbps REAL               -- Bytes read plus bytes written.
);
CREATE INDEX runs_by_task ON runs (task_id, started);

CREATE TABLE trials (          -- One config of a task, as first measured.
  id           INTEGER PRIMARY KEY,
  task_id      INTEGER NOT NULL REFERENCES tasks,
  run_id       INTEGER NOT NULL REFERENCES runs,
  ended        TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
  config       TEXT NOT NULL,
  is_default   INTEGER NOT NULL,
  status       TEXT NOT NULL,  -- correct, constraints, compile, runtime, correctness or timeout
  message      TEXT NOT NULL,
  time_us      REAL,           -- The median.
  spread_us    REAL NOT NULL,  -- Half the distance between the quartiles.
  samples      INTEGER NOT NULL,
  code         TEXT NOT NULL,  -- A hash of the generated code.
  compile_ms   REAL NOT NULL,
  registers    INTEGER,
  shared_bytes INTEGER,
  spill_bytes  INTEGER,
  UNIQUE (task_id, config)
);
CREATE INDEX trials_by_time ON trials (task_id, status, time_us);
CREATE INDEX default_trials ON trials (task_id, ended) WHERE is_default;

CREATE TABLE finals (          -- A round in which the fastest trials took turns.
  id        INTEGER PRIMARY KEY,
  task_id   INTEGER NOT NULL REFERENCES tasks,
  run_id    INTEGER NOT NULL REFERENCES runs,
  ended     TEXT NOT NULL,
  winner_id INTEGER NOT NULL REFERENCES trials,
  trials    INTEGER NOT NULL,  -- How many the task had by then.
  superseded INTEGER NOT NULL DEFAULT 0,
  UNIQUE (run_id, ended)
);
CREATE INDEX finals_by_task ON finals (task_id, ended);

CREATE TABLE finalists (
  final_id  INTEGER NOT NULL REFERENCES finals,
  trial_id  INTEGER NOT NULL REFERENCES trials,
  time_us   REAL NOT NULL,
  spread_us REAL NOT NULL,
  PRIMARY KEY (trial_id, final_id)
) WITHOUT ROWID;
CREATE INDEX finalists_by_final ON finalists (final_id);

CREATE TABLE sources (         -- An operator's file.
  id   INTEGER PRIMARY KEY,
  text TEXT NOT NULL UNIQUE
);

CREATE TABLE recipes (         -- What it takes to compile a task's trials again.
  task_id   INTEGER PRIMARY KEY REFERENCES tasks,
  source_id INTEGER NOT NULL REFERENCES sources,
  written   TEXT NOT NULL,
  problem   TEXT NOT NULL,     -- JSON, as is the next.
  target    TEXT NOT NULL
);

CREATE TABLE cover_timings (   -- One of a cover's kernels at one of its points.
  cover_id INTEGER NOT NULL REFERENCES covers ON DELETE CASCADE,
  point_id INTEGER NOT NULL REFERENCES tasks,
  trial_id INTEGER NOT NULL REFERENCES trials,  -- The kernel: a trial of this or another point.
  rank     INTEGER NOT NULL,   -- At this point; 0 is the one to prefer.
  time_us  REAL NOT NULL,
  PRIMARY KEY (cover_id, point_id, trial_id)
) WITHOUT ROWID;

CREATE VIEW verdicts AS        -- The final that decides each task, and the trial that it crowns.
SELECT tasks.id AS task_id, crowned.final_id, crowned.trial_id
FROM tasks CROSS JOIN finalists crowned ON (crowned.trial_id, crowned.final_id) = (
  SELECT k.trial_id, k.final_id
  FROM finals f JOIN runs ON runs.id = f.run_id JOIN trials winner ON winner.id = f.winner_id
  CROSS JOIN finalists k ON k.final_id = f.id CROSS JOIN trials t ON t.id = k.trial_id
  WHERE f.task_id = tasks.id AND NOT f.superseded AND t.status = 'correct'
    AND (t.id = winner.id OR winner.status != 'correct')
  ORDER BY k.time_us, f.ended DESC, runs.uid, t.config LIMIT 1);

CREATE VIEW timings AS         -- Each trial's time in its task's deciding final, else its latest time.
SELECT t.id AS trial_id, t.task_id, t.config, t.status,
       coalesce(f.time_us, t.time_us) AS time_us, coalesce(f.spread_us, t.spread_us) AS spread_us
FROM trials t
LEFT JOIN finalists f ON t.status = 'correct' AND f.trial_id = t.id AND f.final_id = (
  SELECT k.final_id FROM finalists k
  JOIN finals ON finals.id = k.final_id JOIN runs ON runs.id = finals.run_id
  WHERE k.trial_id = t.id
  ORDER BY k.final_id IS NOT (SELECT v.final_id FROM verdicts v WHERE v.task_id = finals.task_id),
           finals.ended DESC, runs.uid LIMIT 1);
)sql";

// Tables are rebuilt by way of a copy, since a renaming would rewrite or refuse users' own views.
constexpr std::string_view kVersion3 = R"sql(
ALTER TABLE trials ADD in_doubt INTEGER NOT NULL DEFAULT 0 /* The machine may be to blame. */;
UPDATE trials SET in_doubt = TRUE, message = substr(message, 1, length(message) - 30)
WHERE message GLOB '*' || char(10) || '(No schedule had worked yet.)';
-- Version 2 gave no second try to a process that was ended from outside.
UPDATE trials SET in_doubt = TRUE
WHERE message GLOB 'the * was killed by signal [129] *' OR message GLOB 'the * was killed by signal 15 *';

ALTER TABLE runs ADD noisy INTEGER NOT NULL DEFAULT 0 /* Its timings were disturbed. */;
-- Of the signs of noise, version 2 kept only the spread of the samples.
UPDATE runs SET noisy = TRUE WHERE id IN (
  SELECT run_id FROM trials WHERE time_us > 0 AND samples >= 5 GROUP BY run_id
  HAVING count(*) >= 5 AND 2 * sum(spread_us > 0.1 * time_us) > count(*));

ALTER TABLE recipes ADD configs INTEGER /* How many the space has, if known. */;
ALTER TABLE recipes ADD constants TEXT NOT NULL DEFAULT '' /* Knobs that have only one value. */;

-- Version 2 had the traits only in the key: "f32 i0=8 i1=64 f32[64,1]@64 invariant|t1 skew=5 jump=0".
CREATE TABLE tasks_of_version_2 AS
SELECT *, '[' || replace(json_quote(plain), ' ', '","') || ']' AS words
FROM (SELECT *, substr(problem, 1, instr(problem || '|', '|') - 1) AS plain FROM tasks);
CREATE TABLE strides_of_version_2 AS
SELECT t.id AS task, word.key AS tensor, dim.key AS dim, abs(dim.value) AS stride,
       CAST(substr(json_extract(words, '$[' || (dim.key + 1) || ']'), 2) AS INTEGER) AS along
FROM tasks_of_version_2 t, json_each(words) word,
     json_each(iif(word.value GLOB '*[[]*]@*', rtrim(substr(word.value, instr(word.value, '[')), '@0123456789'),
                   '[]')) dim;
CREATE TABLE tensors_of_version_2 AS
SELECT task, tensor, sum(DISTINCT 1 << along) AS varying, sum(DISTINCT (stride = 1) << along) AS contiguous
FROM strides_of_version_2 WHERE stride != 0 GROUP BY task, tensor;
CREATE INDEX strides_in_order ON strides_of_version_2 (task, tensor);
CREATE INDEX tensors_in_order ON tensors_of_version_2 (task, tensor);
DROP TABLE tasks;
CREATE TABLE tasks (           -- One problem on one device.
  id        INTEGER PRIMARY KEY,
  op        TEXT NOT NULL,
  label     TEXT NOT NULL,
  backend   TEXT NOT NULL,
  device    TEXT NOT NULL,
  units     INTEGER NOT NULL,  -- Multiprocessors or threads.
  arch      TEXT NOT NULL,
  cache     TEXT NOT NULL,
  meaning   TEXT NOT NULL,     -- A hash of the operator's checked form.
  problem   TEXT NOT NULL,     -- Sizes, strides, types and alignment.
  generator INTEGER NOT NULL,  -- The code generator's version.
  sizes     TEXT NOT NULL,     -- A JSON array: the extent of each index.
  bytes     INTEGER NOT NULL,  -- The least that a kernel reads and writes.
  plain_problem      TEXT NOT NULL,     -- The traits. This is `problem` without its patterns.
  dtype              TEXT NOT NULL,
  batch_invariant    INTEGER NOT NULL,
  densest_index      INTEGER NOT NULL,  -- Of the first tensor, or -1.
  varying_indices    TEXT NOT NULL,     -- JSON arrays: bit sets, for each tensor that varies,
  contiguous_indices TEXT NOT NULL,
  patterns           TEXT NOT NULL,     -- and the skew and the jump of each given index input.
  UNIQUE (meaning, problem, cache, backend, device, arch, units, generator)
);
INSERT INTO tasks
SELECT id, op, label, backend, device, units, arch, cache, meaning, problem, generator, sizes, bytes,
  plain, json_extract(words, '$[0]'), plain GLOB '* invariant',
  coalesce((SELECT along FROM strides_of_version_2 WHERE task = t.id
            ORDER BY tensor, stride = 0, stride, dim LIMIT 1), -1),
  (SELECT json_group_array(varying)
   FROM (SELECT varying FROM tensors_of_version_2 WHERE task = t.id ORDER BY tensor)),
  (SELECT json_group_array(contiguous)
   FROM (SELECT contiguous FROM tensors_of_version_2 WHERE task = t.id ORDER BY tensor)),
  (SELECT json_group_array(CAST(value AS INTEGER))
   FROM json_each('[' || replace(json_quote(substr(problem, length(plain) + 1)), '=', '","') || ']')
   WHERE key > 0)
FROM tasks_of_version_2 t;
DROP TABLE tasks_of_version_2;
DROP TABLE strides_of_version_2;
DROP TABLE tensors_of_version_2;

CREATE TABLE covers_of_version_2 AS SELECT * FROM covers;
DROP TABLE covers;
CREATE TABLE covers (          -- A few kernels that together serve a range of sizes.
  id        INTEGER PRIMARY KEY,
  label     TEXT NOT NULL,
  meaning   TEXT NOT NULL,     -- These and arch are those of its points.
  cache     TEXT NOT NULL,
  backend   TEXT NOT NULL,
  device    TEXT NOT NULL,
  units     INTEGER NOT NULL,
  generator INTEGER NOT NULL,
  ended     TEXT NOT NULL,
  arch      TEXT NOT NULL DEFAULT '',
  noisy     INTEGER NOT NULL DEFAULT 0,
  UNIQUE (meaning, label, cache, backend, device, arch, units, generator)
);
INSERT INTO covers (id, label, meaning, cache, backend, device, units, generator, ended)
SELECT id, label, meaning, cache, backend, device, units, generator, ended FROM covers_of_version_2;
DROP TABLE covers_of_version_2;
UPDATE covers SET arch = tasks.arch FROM cover_timings JOIN tasks ON tasks.id = point_id
WHERE cover_id = covers.id;

CREATE TABLE uses (            -- An operator for which a task was tuned. Several may share one.
  task_id   INTEGER NOT NULL REFERENCES tasks,
  source_id INTEGER NOT NULL REFERENCES sources,
  op        TEXT NOT NULL,
  label     TEXT NOT NULL,
  scalars   TEXT NOT NULL,     -- Those not at their defaults: eps=1e-06
  tuned     TEXT NOT NULL,     -- The last time, whether or not anything was measured.
  PRIMARY KEY (task_id, source_id)
) WITHOUT ROWID;
CREATE INDEX uses_by_operator ON uses (op, tuned);
-- Version 2 kept a task's first name and its last file, which may be of two operators.
INSERT INTO uses
SELECT id, source_id, op, label, '',
       max(written, (SELECT coalesce(max(started), '') FROM runs WHERE task_id = tasks.id))
FROM tasks JOIN recipes ON recipes.task_id = tasks.id;

DROP VIEW IF EXISTS standings;
CREATE VIEW standings AS       -- Each task with its best and its default trial.
SELECT tasks.*,
  coalesce(
    (SELECT trial_id FROM verdicts WHERE task_id = tasks.id),
    (SELECT id FROM trials WHERE task_id = tasks.id AND status = 'correct' AND time_us > 0
     ORDER BY time_us, config LIMIT 1)) AS best_id,
  (SELECT id FROM trials WHERE task_id = tasks.id AND is_default
   ORDER BY ended DESC, config LIMIT 1) AS default_id,
  (SELECT copy_gbps FROM runs WHERE task_id = tasks.id AND copy_gbps IS NOT NULL
     -- A noisy run whose times were all discarded has no say in the copy's either.
     AND (NOT noisy OR EXISTS (SELECT 1 FROM finals WHERE run_id = runs.id)
          OR EXISTS (SELECT 1 FROM trials WHERE task_id = tasks.id AND run_id = runs.id))
   ORDER BY started DESC, uid LIMIT 1) AS copy_gbps,
  CASE WHEN EXISTS (SELECT 1 FROM runs WHERE task_id = tasks.id AND noisy) THEN coalesce(
    (SELECT runs.noisy FROM verdicts v CROSS JOIN finals f ON f.id = v.final_id
     CROSS JOIN runs ON runs.id = f.run_id WHERE v.task_id = tasks.id),
    (SELECT runs.noisy FROM trials t CROSS JOIN runs ON runs.id = t.run_id
     WHERE t.task_id = tasks.id AND status = 'correct' AND time_us > 0
     ORDER BY time_us, config LIMIT 1), 0) ELSE 0 END AS noisy
FROM tasks;

DROP VIEW IF EXISTS best;
CREATE VIEW best AS            -- Each task that has a winner.
SELECT task_id, op, label, backend, device, cache, generator, config, time_us, spread_us,
       default_time_us, bytes, copy_gbps, bytes / time_us / 1000 AS gbps,
       default_time_us / time_us AS gain, arch, noisy
FROM (
  SELECT s.id AS task_id, s.op, s.label, s.backend, s.device, s.cache, s.generator,
         b.config, b.time_us, b.spread_us,
         (SELECT time_us FROM timings WHERE trial_id = s.default_id) AS default_time_us,
         s.bytes, s.copy_gbps, s.arch, s.noisy
  FROM standings s CROSS JOIN timings b ON b.trial_id = s.best_id);
)sql";

constexpr std::string_view kVersion4 = R"sql(
ALTER TABLE cover_timings ADD fallback_us REAL /* The untuned kernel's time at this point. */;
CREATE TABLE cover_regions (   -- A part of a cover's range, and the kernel that serves it.
  cover_id INTEGER NOT NULL REFERENCES covers ON DELETE CASCADE,
  least    TEXT NOT NULL,      -- JSON arrays: the ends of each index.
  most     TEXT NOT NULL,
  point_id INTEGER NOT NULL REFERENCES tasks,  -- The nearest point.
  trial_id INTEGER REFERENCES trials,          -- NULL if the fallback serves it.
  speedup  REAL,               -- Over the fallback. NULL until the region is measured.
  PRIMARY KEY (cover_id, least, most)
) WITHOUT ROWID;

CREATE INDEX cover_timings_by_point ON cover_timings (point_id);
CREATE INDEX tasks_by_size ON tasks (meaning, sizes, bytes, batch_invariant);
CREATE INDEX tasks_by_name ON tasks (op, meaning);
CREATE INDEX tasks_by_device ON tasks (meaning, backend, device, arch, units, generator, problem, cache);
)sql";

constexpr std::array kMigrations = {kVersion2, kVersion3, kVersion4};

}  // namespace

const FileFormat& log_format() {
  static constexpr FileFormat kFormat{"log", 0x57464c47 /* "WFLG" */, kMigrations, 2};
  return kFormat;
}

}  // namespace warpfold
