#include "devices/fake_gpu/images.hpp"

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <sstream>

namespace fake_gpu {
namespace {

template <typename Value>
Value at(const char* bytes, std::size_t offset) {
  Value value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

std::vector<Elf64_Shdr> sections(const char* file) {
  const auto header = at<Elf64_Ehdr>(file, 0);
  std::vector<Elf64_Shdr> all(header.e_shnum);
  std::memcpy(all.data(), file + header.e_shoff, all.size() * sizeof(Elf64_Shdr));
  return all;
}

// Comments and punctuation are dropped, but for braces.
std::vector<std::string> ptx_words(const std::string& text) {
  std::string spaced;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    for (const char c : line.substr(0, line.find("//")) + '\n') {
      if (c == '{' || c == '}') {
        spaced += {' ', c, ' '};
      } else {
        spaced += std::strchr("(),;[]", c) != nullptr ? ' ' : c;
      }
    }
  }
  std::vector<std::string> words;
  std::istringstream in(spaced);
  for (std::string word; in >> word;) words.push_back(word);
  return words;
}

std::size_t type_bytes(const std::string& type) { return std::stoul(type.substr(2)) / 8; }

// The records of a cubin's section on one kernel: a format, an attribute, then a value or a size.
void read_attributes(std::string_view records, Kernel& kernel) {
  constexpr char kSized = 4;
  for (std::size_t i = 0; i < records.size();) {
    const char* data = records.data() + i + 4;
    switch (records[i + 1]) {
      case 0x05: kernel.max_threads = at<int>(data, 0); break;
      case 0x10: kernel.required_threads = at<int>(data, 0); break;
      case 0x3d: kernel.cluster = at<int>(data, 0); break;
      case 0x17: {
        const std::size_t ordinal = at<std::uint16_t>(data, 4);
        kernel.parameter_sizes.resize(std::max(kernel.parameter_sizes.size(), ordinal + 1));
        kernel.parameter_sizes[ordinal] = at<std::uint32_t>(data, 8) >> 18;
        break;
      }
      default: break;
    }
    i += 4 + (records[i] == kSized ? at<std::uint16_t>(&records[i], 2) : 0);
  }
}

}  // namespace

std::string_view elf_file(const void* image, int machine) {
  const auto* file = static_cast<const char*>(image);
  if (std::strncmp(file, ELFMAG, SELFMAG) != 0) return {};
  const auto header = at<Elf64_Ehdr>(file, 0);
  if (header.e_machine != machine) return {};
  std::size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  size = std::max(size, header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  for (const Elf64_Shdr& section : sections(file)) {
    if (section.sh_type == SHT_NOBITS) continue;
    size = std::max(size, section.sh_offset + section.sh_size);
  }
  return {file, size};
}

Kernels read_ptx(const std::string& text) {
  const std::vector<std::string> words = ptx_words(text);
  Kernels kernels;
  Kernel* kernel = nullptr;
  int depth = 0;
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string& next = words[i + 1];
    if (word == ".entry") kernel = &kernels[next];
    if (word == "{") ++depth;
    if (word == "}" && --depth == 0) kernel = nullptr;
    if (kernel == nullptr) continue;
    if (word == ".param" && depth == 0) kernel->parameter_sizes.push_back(type_bytes(next));
    if (word == ".maxntid") kernel->max_threads = std::stoi(next);
    if (word == ".reqntid") kernel->required_threads = std::stoi(next);
    if (word == ".reqnctapercluster") kernel->cluster = std::stoi(next);
    if (word == ".shared" && depth > 0) {
      // .shared [.align N] .type name[[count]]
      const std::size_t type = i + (next == ".align" ? 3 : 1);
      kernel->static_shared_bytes += static_cast<int>(type_bytes(words.at(type))) *
                                     std::max(1, std::atoi(words.at(type + 2).c_str()));  // NOLINT
    }
  }
  return kernels;
}

Kernels read_cubin(std::string_view file) {
  constexpr std::string_view kInfo = ".nv.info.";
  constexpr std::string_view kShared = ".nv.shared.";
  constexpr int kReservedShared = 1024;  // The section counts the system's share too.
  const std::vector<Elf64_Shdr> all = sections(&file.front());
  const char* names = &file[all.at(at<Elf64_Ehdr>(&file.front(), 0).e_shstrndx).sh_offset];
  Kernels kernels;
  for (const Elf64_Shdr& section : all) {
    const std::string name = names + section.sh_name;
    if (name.starts_with(kInfo)) {
      read_attributes(file.substr(section.sh_offset, section.sh_size),
                      kernels[name.substr(kInfo.size())]);
    } else if (name.starts_with(kShared) && !name.starts_with(".nv.shared.reserved.")) {
      kernels[name.substr(kShared.size())].static_shared_bytes =
          std::max(0, static_cast<int>(section.sh_size) - kReservedShared);
    }
  }
  return kernels;
}

Kernels read_code_object(std::string_view file) {
  const std::vector<Elf64_Shdr> all = sections(&file.front());
  Kernels kernels;
  for (const Elf64_Shdr& table : all) {
    if (table.sh_type != SHT_DYNSYM) continue;
    for (std::size_t i = 0; i < table.sh_size; i += sizeof(Elf64_Sym)) {
      const auto symbol = at<Elf64_Sym>(&file.front(), table.sh_offset + i);
      const std::string name = &file[all.at(table.sh_link).sh_offset + symbol.st_name];
      if (!name.ends_with(".kd")) continue;
      const Elf64_Shdr& home = all.at(symbol.st_shndx);
      const char* descriptor = &file[home.sh_offset + symbol.st_value - home.sh_addr];
      Kernel& kernel = kernels[name.substr(0, name.size() - 3)];
      kernel.static_shared_bytes = at<int>(descriptor, 0);
      kernel.argument_bytes = at<std::uint32_t>(descriptor, 8);
    }
  }
  return kernels;
}

}  // namespace fake_gpu
