//===- Module.cpp - quartile._native.compiler -----------------------------===//

#include "quartile/Compiler/Builder.h"
#include "quartile/Compiler/Compiler.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace py = pybind11;
using namespace quartile;

static void bindDiagnostics(py::module_ &module) {
  // Paths and quoted names need not be UTF-8, so text crosses as bytes.
  py::class_<SourceLocation>(module, "SourceLocation")
      .def(py::init<std::string, unsigned, unsigned, unsigned, unsigned>())
      .def_property_readonly(
          "file",
          [](const SourceLocation &self) { return py::bytes(self.file); })
      .def_readonly("line", &SourceLocation::line)
      .def_readonly("column", &SourceLocation::column)
      .def_readonly("end_line", &SourceLocation::endLine)
      .def_readonly("end_column", &SourceLocation::endColumn);

  py::enum_<Diagnostic::Severity>(module, "Severity")
      .value("error", Diagnostic::Severity::Error)
      .value("warning", Diagnostic::Severity::Warning)
      .value("remark", Diagnostic::Severity::Remark)
      .value("note", Diagnostic::Severity::Note);

  py::class_<Diagnostic>(module, "Diagnostic")
      .def_readonly("severity", &Diagnostic::severity)
      .def_property_readonly(
          "message",
          [](const Diagnostic &self) { return py::bytes(self.message); })
      .def_readonly("locations", &Diagnostic::locations)
      .def_readonly("notes", &Diagnostic::notes);
}

static void bindBuilder(py::module_ &module) {
  py::class_<Builder>(module, "Builder")
      .def(py::init())
      .def_readonly_static("MODULE_BLOCK", &Builder::moduleBlock)
      .def("add_location", &Builder::addLocation)
      .def("name_location", &Builder::nameLocation)
      .def("add_block", &Builder::addBlock)
      .def("get_arguments", &Builder::getArguments)
      .def("create", &Builder::create)
      .def("get_shape", &Builder::getShape)
      .def("format_float", &Builder::formatFloat)
      .def("finish", &Builder::finish)
      .def("take_diagnostics", &Builder::takeDiagnostics);
}

PYBIND11_MODULE(compiler, module) {
  bindDiagnostics(module);
  bindBuilder(module);

  py::class_<Compilation>(module, "Compilation")
      .def_readonly("succeeded", &Compilation::succeeded)
      .def_readonly("ptx", &Compilation::ptx)
      .def_readonly("manifest", &Compilation::manifest)
      .def_readonly("stages", &Compilation::stages)
      .def_readonly("diagnostics", &Compilation::diagnostics);
  module.def("compile", &compile, py::call_guard<py::gil_scoped_release>());
  module.def("get_target_names", &getTargetNames);
}
