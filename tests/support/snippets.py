"""C++ for extensions of the miniature TensorFlow."""

KERNEL = "struct Mine : tensorflow::Kernel { int Compute() override { return 0; } }; void* make() { return new Mine; }"


RESOURCE = """struct Mine : tensorflow::Resource { int Describe() override { return tensorflow::Version(); } };
void* make() { return new Mine; }"""


SECOND_BASE = """struct First { virtual int A() { return 1; } long a; };
struct Mine : First, tensorflow::Kernel { int Compute() override { return 0; } };
void* make() { return new Mine; }"""


def registers(op, kernel=None):
    defines = f'tensorflow::OpDefBuilder("{op}").Attr("T: type");' if op else ""
    implements = f'tensorflow::KernelDefBuilder("{kernel or op}").Build();'
    return f"static int done = [] {{ {defines} {implements} return 0; }}();"


WITHOUT_UNWIND_TABLES = "-fno-exceptions", "-fno-asynchronous-unwind-tables"
