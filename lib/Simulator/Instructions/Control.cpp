//===- Control.cpp - Branches, exits and system calls ---------------------===//

#include "Instructions/Instructions.h"

#include <cstdio>

namespace quartile::sim {

static Action decodeBranch(Decoder &decoder) {
  decoder.accept("uni");
  decoder.instruction.endsBlock = true;
  return [label = decoder.label()](Warp &warp, LaneMask lanes) {
    warp.jump(lanes, label);
  };
}

static Action decodeIndexedBranch(Decoder &decoder) {
  decoder.accept("uni");
  Reg index = decoder.source(b32Type);
  auto labels = decoder.symbols.lookUpBranchTargets(decoder.take().name);
  decoder.instruction.targets.assign(labels);
  decoder.instruction.endsBlock = true;
  return [=](Warp &warp, LaneMask lanes) {
    llvm::SmallVector<LaneMask> takers(labels.size());
    for (unsigned lane : EachLane(lanes)) {
      uint64_t choice = warp.regs.getDefined(index, lane, "a branch");
      if (choice >= labels.size())
        fail(Check::Operand, "branch target {0} is chosen, of {1}", choice,
             labels.size());
      takers[choice] |= laneBit(lane);
    }
    for (auto [label, mask] : llvm::zip(labels, takers))
      if (mask)
        warp.jump(mask, label);
  };
}

static Action decodeExit(Decoder &decoder) {
  decoder.accept("uni");
  decoder.instruction.endsBlock = true;
  return [](Warp &warp, LaneMask lanes) { warp.exit(lanes); };
}

static Action decodeSleep(Decoder &decoder) {
  decoder.source(decoder.type());
  return [](Warp &warp, LaneMask) { warp.yield(); };
}

/// Grids run one after another, so there is only the order to note.
static Action decodeGridDependency(Decoder &decoder) {
  decoder.require(Feature::Hopper);
  if (!decoder.expectOneOf({"launch_dependents", "wait"}))
    return doNothing;
  return [](Warp &warp, LaneMask) {
    if (std::optional<AgentId> agent = warp.cluster.earlierGridsAgent)
      warp.clock[*agent].done = 1;
  };
}

static Action decodeSetMaxRegisters(Decoder &decoder) {
  decoder.require(Feature::HopperSpecific);
  decoder.expectOneOf({"inc", "dec"});
  decoder.expectAligned();
  decoder.expect("u32");
  uint64_t count = decoder.immediate();
  if (count < 24 || count > 256 || count % 8)
    fail("setmaxnreg takes a multiple of 8 from 24 to 256, not {0}", count);

  return [count](Warp &warp, LaneMask) {
    // Only ptxas knows the count at launch, so assume the most there can be.
    const Grid &grid = warp.cluster.grid;
    if (warp.registerLimit == 0)
      warp.registerLimit = std::min<unsigned>(
          llvm::alignTo(grid.program.maxRegisters.value_or(256), 8),
          llvm::alignDown(65536 / warpSize / grid.getWarpsPerCta(), 8));
    int more = static_cast<int>(count) - static_cast<int>(warp.registerLimit);
    warp.wait({[&warp, more, count] {
                 if (more > warp.cta.spareRegisters)
                   return false;
                 warp.cta.spareRegisters -= more;
                 warp.registerLimit = count;
                 return true;
               },
               [more] {
                 return format("other warps to release {0} registers a thread",
                               more);
               }});
  };
}

void addControlOpcodes(OpcodeTable &table) {
  table["bra"] = decodeBranch;
  table["brx.idx"] = decodeIndexedBranch;
  table["ret"] = table["exit"] = decodeExit;
  table["nanosleep"] = decodeSleep;
  table["griddepcontrol"] = decodeGridDependency;
  table["setmaxnreg"] = decodeSetMaxRegisters;
}

//===----------------------------------------------------------------------===//
// System calls
//===----------------------------------------------------------------------===//

namespace {

/// The memory of one thread, through generic addresses.
struct Caller {
  uint64_t read(uint64_t address, unsigned size) const {
    // The module's own strings are no array that an earlier grid writes.
    const Grid &grid = warp.cluster.grid;
    Space space = address - grid.dataAddress < grid.program.data.bytes.size()
                      ? Space::Const
                      : Space::Generic;
    Bytes bytes = Location(warp, lane, space, address, size).access(Mode::Read);
    if (bytes.hasPoison(size))
      reportPoison(warp.cluster.checks, "an argument of a system call");
    uint64_t value = 0;
    std::memcpy(&value, bytes.data, size);
    return value;
  }

  uint64_t getAddress(Symbol parameter) const {
    uint64_t address = warp.regs.getBits(parameter.reg, lane);
    return address >> 32 ? address : localWindow + address;
  }

  uint64_t readArgument(Symbol parameter, unsigned size) const {
    return read(getAddress(parameter), size);
  }

  std::string readString(uint64_t address) const {
    std::string text;
    while (address && read(address, 1))
      text += static_cast<char>(read(address++, 1));
    return text;
  }

  Warp &warp;
  unsigned lane;
};

template <typename T>
std::string formatOne(const std::string &specification, T value) {
  std::array<char, 1024> buffer = {};
  std::snprintf(buffer.data(), buffer.size(), specification.c_str(), value);
  return buffer.data();
}

std::string formatAsPrintf(const Caller &caller, llvm::StringRef pattern,
                           uint64_t arguments) {
  auto next = [&](unsigned size) {
    arguments = llvm::alignTo(arguments, size) + size;
    return caller.read(arguments - size, size);
  };
  auto takeAll = [&](llvm::StringRef characters) {
    llvm::StringRef taken =
        pattern.substr(0, pattern.find_first_not_of(characters));
    pattern = pattern.substr(taken.size());
    return taken;
  };

  std::string text;
  while (!pattern.empty()) {
    if (pattern.starts_with("%%") || !pattern.consume_front("%")) {
      text += pattern.front();
      pattern = pattern.substr(pattern.starts_with("%%") ? 2 : 1);
      continue;
    }
    std::string flags = "%" + takeAll("-+ #").str();
    flags += takeAll("0123456789.").take_front(7);
    llvm::StringRef length = takeAll("hlz");
    char kind = pattern.empty() ? '?' : pattern.front();
    pattern = pattern.substr(1);

    if (llvm::StringRef("fFeEgGaA").contains(kind))
      text += formatOne(flags + kind, std::bit_cast<double>(next(8)));
    else if (kind == 's')
      text += formatOne(flags + kind, caller.readString(next(8)).c_str());
    else if (kind == 'p')
      text += format("{0:x}", next(8));
    else if (!llvm::StringRef("diuxXoc").contains(kind))
      fail(Check::Unsupported,
           "the printf conversion '%{0}' is not implemented", kind);
    else if (length.empty() || length.front() == 'h')
      text += formatOne(flags + length.take_front(2).str() + kind,
                        static_cast<unsigned>(next(4)));
    else
      text += formatOne(flags + "ll" + kind,
                        static_cast<unsigned long long>(next(8)));
  }
  return text;
}

} // namespace

Action decodeSystemCall(llvm::StringRef name, llvm::ArrayRef<Symbol> results,
                        llvm::ArrayRef<Symbol> arguments) {
  if (name == "vprintf" && arguments.size() == 2)
    return [results = results.vec(),
            arguments = arguments.vec()](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes)) {
        Caller caller{warp, lane};
        std::string pattern =
            caller.readString(caller.readArgument(arguments[0], 8));
        warp.cluster.grid.print(formatAsPrintf(
            caller, pattern, caller.readArgument(arguments[1], 8)));
        std::array<uint8_t, 4> success = {};
        for (Symbol result : results)
          Location(warp, lane, Space::Generic, caller.getAddress(result), 4)
              .write(success.data(), nullptr);
      }
    };

  if (name == "__assertfail" && arguments.size() == 5)
    return [arguments = arguments.vec()](Warp &warp, LaneMask lanes) {
      Caller caller{warp, firstLane(lanes)};
      fail(Check::Trap, "assertion failed in lane {0}, at {1}:{2}: {3}",
           caller.lane, caller.readString(caller.readArgument(arguments[1], 8)),
           caller.readArgument(arguments[2], 4),
           caller.readString(caller.readArgument(arguments[0], 8)));
    };
  fail("the function '{0}' has no body, and is not implemented", name);
}

} // namespace quartile::sim
