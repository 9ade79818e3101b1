# The text of summary.txt, from the lines that the steps wrote.

# The targets: a gain over the fastest peer, or a time near the copy's; and never below the least.
def wanted_gain: 1.3;
def near_copy: 1.1;
def least_gain: 0.97;
def wanted_share: 0.9; # Of the copy's bandwidth, at every row width.
def flush_tolerance: 0.1;

def spaces($count): " " * $count // "";
def left($width): tostring | . + spaces($width - length);
def right($width): tostring | spaces($width - length) + .;
def fixed:
  if . == null then "-" elif . < 0 then "-" + (-. | fixed)
  else . * 100 | round | "\(. / 100 | floor).\(100 + . % 100 | tostring[1:])" end;
def ratio($top; $bottom): if $top and $bottom > 0 then $top / $bottom else null end;
def count(condition): map(select(condition)) | length;
def geometric_mean: map(values | log) | if length > 0 then add / length | exp else null end;
def row: (.[0] | left(33)) + (.[1:] | map(" " + right(8)) | join(""));
def section($title): if length > 0 then "", $title, .[] else empty end;
def at_most($count):
  (.[:$count][] | .[:300]), (length - $count | select(. > 0) | "and \(.) more of this kind");

# A check that was stopped in the first part may have run again.
def latest_checks: $checks | group_by([.target, .tool, .op, .arguments]) | map(last);

def kinds:
  latest_checks | map(select(.kinds)) | group_by(.target) | reverse[] | . as $own
  | [.[] | select(.checked > 0).kinds[]] as $ran
  | [.[].wrong_kinds[]] as $wrong
  | ([.[].kinds[]] | unique
     | map(. as $kind | split("=")
           | {knob: .[0], value: .[1], ran: any($ran[]; . == $kind),
              wrong: ($wrong | count(. == $kind))}))
  | "\($own[0].target): \(count(.ran and .wrong == 0)) right, \(count(.wrong > 0)) in failed"
    + " schedules, \(count(.ran | not)) not run; \($own | count(.status == "passed")) of"
    + " \($own | length) checks passed",
    (group_by(.knob)[] | sort_by(.value | tonumber? // .)
     | "  " + (.[0].knob | left(12))
       + (map(.value + if .wrong > 0 then " (\(.wrong) FAILED)" elif .ran then ""
                       else " (not run)" end) | join(", ")));

def check_totals:
  latest_checks | group_by([.target, .tool])
  | map("\(.[0].target) \(.[0].tool): \(count(.status == "passed")) passed,"
        + " \(count(.status == "failed")) failed, \(count(.status == "inapplicable")) inapplicable,"
        + " \(count(.status == "stopped")) out of time; \(map(.checked // 0) | add) schedules of"
        + " \(map(select(.checked > 0).op) | unique | length) operators");

def peer_time($workload; $peer):
  first($peers[] | select(.workload == $workload and .peer == $peer).time_us | values) // null;

# A peer that is missing may be the fastest, so a target met without it is in doubt.
def verdict:
  if .ours.time_us == null then "-"
  elif .gain and .gain < least_gain then "SLOWER"
  elif .gain >= wanted_gain or .share >= 1 / near_copy then
    if .others[:if $device[0].api == "cpu" then 2 else 3 end] | all then "met" else "met?" end
  elif .gain then "missed"
  else "-" end;

def figures:
  .name as $name
  | [$tuned[] | select(.workload == $name and .time_us)] as $tunings
  | ($tunings | last // {}) as $ours
  | ["eager", "compile", "triton", "cub" | peer_time($name; .)] as $others
  # The floor is the fastest of all the copies, ours and the peers'.
  | ([peer_time($name; "copy"), ($tunings[] | ratio(.bytes; .copy_gbps) | values / 1000) | values]
     | min) as $copy
  | {$name, sweep, $ours, $others, $copy,
     gain: ratio($others | map(values) | min; $ours.time_us), share: ratio($copy; $ours.time_us)}
  | .verdict = verdict;

def target_totals:
  "Targets (\(wanted_gain)x the fastest peer or within \(near_copy)x of the copy, and none under"
  + " \(least_gain)x): \(count(.verdict == "met")) met, \(count(.verdict == "met?")) met with"
  + " peers missing, \(count(.verdict == "missed")) missed, \(count(.verdict == "SLOWER")) slower",
  (map(select(.sweep and .share)) | select(length > 0)
   | "Row widths: \(count(.share >= wanted_share)) of \(length) reach \(wanted_share) of the copy;"
     + (min_by(.share) | " the lowest is \(.name), at \(.share | fixed)")),
  (($workloads[0] | length) - length | select(. > 0)
   | "\(.) more workloads did not run; --match or --seconds reaches them");

def timings:
  [$workloads[0][] | figures | select([.ours.time_us, .copy, .others[]] | any)]
  | if length == 0 then [] else
      [(("workload,trials,default,tuned,eager,compile,triton,cub,copy,vs peers,of copy,target"
         / ","),
        (.[] | [.name, (.ours | if .measured then .measured + .reused else "-" end),
                (.ours.default_time_us, .ours.time_us, .others[], .copy, .gain, .share | fixed),
                .verdict]),
        ["geometric mean", (range(8) | ""), (map(.gain), map(.share) | geometric_mean | fixed)]
        | row),
       target_totals]
    end;

def flushes:
  $bundles | map(select(.flushed_us) | .ratio = ratio(.flushed_us; .logged_us))
  | if length == 0 then [] else
      [(("workload,kernel,logged,flushed,warm,ratio" / ","),
        (.[] | [.workload, .match, (.logged_us, .flushed_us, .warm_us, .ratio | fixed)]) | row),
       (map(.ratio | values) | select(length > 0)
        | "\(count(. - 1 | fabs <= flush_tolerance)) of \(length) agree within"
          + " \(100 * flush_tolerance)%")]
    end;

def bundle_totals:
  $bundles | group_by(.caller)
  | map("\(.[0].caller): \(count(.status == "passed")) passed, \(count(.status == "failed")) failed"
        + (map(.modes // empty)[:1] | map(" (\(join(", ")))") | join(""))
        + (map(select(.status == "skipped") | "; not run, as \(.said)") | join(""))
        + (map(select(.status == "stopped"))[:1] | map("; out of time") | join("")));

# A few of each kind, so that a flood of one hides no other.
def failures:
  [($checks | map(select(.status == "failed")) | group_by([.target, .tool])[]
    | map("check \(.op) \(.arguments) --target \(.target) (\(.tool)): \(.said)")),
   [$tuned[], $spaces[] | select(.status != "finished") | "tune \(.workload) \(.status): \(.said)"],
   [$tuned[], $spaces[] | select(.failed > 0) | "tune \(.workload): \(.failed) trials failed"],
   ($bundles | map(select(.status == "failed")) | group_by(.caller)[]
    | map("bundle from \(.caller), \(.workload): \(.said)")),
   [$peers[] | select(.error) | "\(.peer) on \(.workload): \(.error)"]
   | at_most(2)];

"\($device[0].model), \($device[0].target)",
([kinds] | section("Kinds of schedule, type and layout, against the reference")),
(check_totals | section("All checks against the reference")),
(timings | section("Cold times in us; then the fastest peer's time, and the copy's, over ours")),
(flushes | section("The bundle's times in us: as tuning logged, after a flush, and with none")),
(bundle_totals | section("The bundle's results, by caller")),
($spaces | map("\(.workload): \(.measured // 0) of \(.size) configs") | section("Recorded spaces")),
(failures | section("Failures"))
