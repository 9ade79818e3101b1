#pragma once

#include <warpfold/problem.hpp>

// What a front end needs beside the tuning functions: the notation of the `warpfold` command's
// flags, its defaults, and the entry point of its child processes.
//
// The parsers throw InputError. Its message calls the text by the name in `flag`.
namespace warpfold::tuning::command {

// The parts of a problem that have a notation, as they were typed. A list has an item for each
// time that its flag was given.
struct ProblemFlags {
  std::vector<std::string> shapes{};     // "4096x1024", "1..4096x{768,1024}"
  std::vector<std::string> dims{};       // "e=1000..50000,h={4,8}"
  std::optional<std::string> dtype{};    // "bf16,weight=f32"
  std::optional<std::string> axis{};     // "0,2" or "all"
  std::optional<std::string> strides{};  // "2048,1"
  std::vector<std::string> scalars{};    // "eps=1e-6,scale=2"
  std::vector<std::string> dynamic{};    // "m,n"
  std::vector<std::string> without{};    // "weight,bias"
  std::string columns{};                 // "from,to,cost"
  std::vector<std::string> layouts{};    // "weight=f32:512x64:1,512"
};

// Copies of `base` with the flags filled in: one for each combination of the listed sizes.
std::vector<Problem> parse_problems(Problem base, const ProblemFlags& flags);

bool has_ranges(const Problem& problem);

// Spaces around a value or an item are ignored.
std::int64_t parse_integer(std::string_view text, std::string_view flag);
double parse_number(std::string_view text, std::string_view flag);
DType parse_dtype(std::string_view text);
std::vector<std::string> parse_list(std::string_view text);  // "a,b"

// "; did you mean 'tune'?" if one of the names is close to what was typed, else "".
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names);

// Breaks lines that are wider than `width` as reports do: at a space, or else after a comma. What
// is carried over is indented.
std::string wrap(std::string_view text, std::size_t indent, std::size_t width);

// What applies where TuneOptions leaves a member absent.
struct Defaults {
  std::int64_t trials = 0;            // The most for one problem, if there is no time budget.
  std::int64_t trials_per_point = 0;  // For each sample shape of a range.
  int kernels = 0;
};

Defaults defaults();

// The library starts Setup::command with hidden subcommands, to compile and to measure. If the
// arguments after the program's name are one of those, this does its work and ends the process.
// A program that calls it first in `main` can be its own Setup::command.
void serve_if_asked(const std::vector<std::string>& arguments);

}  // namespace warpfold::tuning::command
