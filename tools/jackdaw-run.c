/* jackdaw-run: starts a program with Jackdaw's libgc.so.1 in place of the system's.
 *
 * Normally it sets the environment and becomes the program. For --summary it stays as the parent,
 * passes signals on, and ends in the way that the program did.
 *
 * A signal for the whole process group reaches the program by itself, and nothing in it says so. A
 * second child, the witness, therefore idles in the group: what it got too is not passed on. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/options.h"
#include "observe/output.h"
#include "observe/summary.h"
#include "os/check.h"
#include "os/sync.h"

#define LIBRARY "libgc.so.1"
#define OPTIONS "JACKDAW_OPTIONS"

enum { OWN_FAILURE = 125, CANNOT_RUN = 126, NOT_FOUND = 127 }; /* as env(1) has them */

static const char usage[] =
    "Usage: jackdaw-run [--options LIST] [--summary] [--preload] [--] PROGRAM [ARGS...]\n"
    "Runs a program that uses libgc, and its children, on the Jackdaw collector.\n"
    "\n"
    "  -o, --options LIST  such as workers=2,max-heap=1G,log; may be repeated, and\n"
    "                      wins over " OPTIONS "\n"
    "  -s, --summary       at the end, sum up the collector's work on standard error\n"
    "  -p, --preload       load the library into every process, for programs whose\n"
    "                      RPATH leads to another libgc\n"
    "  -h, --help          print this text\n"
    "  -V, --version       print the release\n"
    "\n"
    "The exit status is the program's; 125 if jackdaw-run itself fails, 126 if the\n"
    "program cannot be run, and 127 if it is not found.\n"
    "\n"
    "The options in LIST:\n";

static _Noreturn void JDI_PRINTF(1, 2) fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("jackdaw-run: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(OWN_FAILURE);
}

static _Noreturn void exit_after_printing(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output: %m");
    exit(EXIT_SUCCESS);
}

/* Sets a variable to two parts, with `separator` between them unless one is NULL or empty. */
static void set_joined(const char *name, const char *first, const char *separator,
                       const char *second)
{
    char *value;
    first = first ? first : "";
    second = second ? second : "";
    if (asprintf(&value, "%s%s%s", first, *first && *second ? separator : "", second) < 0 ||
        setenv(name, value, 1) != 0)
        fail("cannot set %s: %m", name);
    free(value);
}

/* The way from the configured bindir to the configured libdir, such as "/../lib". */
static void bindir_to_libdir(char way[PATH_MAX])
{
    const char *from = JD_BINDIR "/", *to = JD_LIBDIR "/";
    size_t shared = 0, used = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        if (from[i] == '/')
            shared = i;
    for (size_t i = shared + 1; from[i]; i++)
        if (from[i] == '/' && from[i - 1] != '/')
            used += (size_t)snprintf(way + used, PATH_MAX - used, "/..");
    snprintf(way + used, PATH_MAX - used, "%s", to + shared);
}

static bool holds_library(const char *base, const char *way, const char *name,
                          char folder[PATH_MAX])
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s%s%s", base, way, name) < (int)sizeof path &&
           realpath(path, folder) &&
           snprintf(path, sizeof path, "%s/" LIBRARY, folder) < (int)sizeof path &&
           access(path, R_OK) == 0;
}

/* Looks in a build tree, then in an installed tree wherever that now is, then in libdir. */
static void find_library(char folder[PATH_MAX])
{
    char own[PATH_MAX], way[PATH_MAX];
    if (realpath("/proc/self/exe", own)) {
        *strrchr(own, '/') = '\0';
        bindir_to_libdir(way);
        if (holds_library(own, "/", ".libs", folder) || holds_library(own, way, "jackdaw", folder))
            return;
    }
    if (!holds_library(JD_LIBDIR, "/", "jackdaw", folder))
        fail("cannot find " LIBRARY ", neither relative to jackdaw-run nor in %s/jackdaw",
             JD_LIBDIR);
}

/* Preloading is not the default: it would replace the GC_ functions of unrelated libraries, and
 * programs built with AddressSanitizer refuse it. */
static void use_library(bool preload)
{
    char folder[PATH_MAX];
    find_library(folder);
    if (strpbrk(folder, ":;"))
        fail("the loader cannot search \"%s\", because its name has a colon or a semicolon",
             folder);
    set_joined("LD_LIBRARY_PATH", folder, ":", getenv("LD_LIBRARY_PATH"));
    if (preload && strchr(folder, ' '))
        fail("the loader cannot preload from \"%s\", because its name has a space", folder);
    if (preload) {
        char path[PATH_MAX + sizeof LIBRARY];
        snprintf(path, sizeof path, "%s/" LIBRARY, folder);
        set_joined("LD_PRELOAD", getenv("LD_PRELOAD"), ":", path);
    }
}

/* Returns only on failure, with the exit status for it. */
static int become(char **command)
{
    char number[16];
    snprintf(number, sizeof number, "%d", getpid());
    set_joined(JDI_FIRST_PROCESS, number, "", NULL);
    execvp(command[0], command);
    int status = errno == ENOENT || errno == ENOTDIR ? NOT_FOUND : CANNOT_RUN;
    fprintf(stderr, "jackdaw-run: cannot run \"%s\": %m\n", command[0]);
    return status;
}

/* Descendants reach the memory by name, so the program inherits no descriptor. */
static struct jdi_summary *share_summary(void)
{
    struct jdi_summary *summary = MAP_FAILED;
    int low = memfd_create("jackdaw-summary", MFD_CLOEXEC);
    int descriptor = low < 0 ? low : fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (descriptor >= 0 && ftruncate(descriptor, sizeof *summary) == 0)
        summary = mmap(NULL, sizeof *summary, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), descriptor);
    if (summary == MAP_FAILED || access(path, W_OK) != 0)
        fail("--summary cannot share memory with the program through /proc: %m");
    close(low);
    set_joined(JDI_SUMMARY_VARIABLE, path, "", NULL);
    summary->magic = JDI_SUMMARY_MAGIC;
    return summary;
}

static void print_summary(const struct jdi_summary *summary, const char *program)
{
    if (AO_load(&summary->heaps) == 0) {
        jdi_warn("%.200s never used the collector (if it does use " LIBRARY ", try --preload)",
                 program);
        return;
    }
    static const char *const names[] = JDI_SUMMARY_MODES;
    enum { BARRIER, DIRTY_PAGES, STOP_THE_WORLD, MODES };
    bool seen[MODES];
    for (size_t i = 0; i < MODES; i++)
        seen[i] = AO_load(&summary->modes[i]);
    /* Every heap of the drop-in begins with whole pauses, so they only count if none got further.
     */
    seen[STOP_THE_WORLD] &= !seen[DIRTY_PAGES];
    char modes[64] = "";
    for (size_t i = 0, used = 0; i < MODES; i++, used = strlen(modes))
        if (seen[i])
            snprintf(modes + used, sizeof modes - used, "%s%s", used ? " and " : "", names[i]);
    jdi_warn("mode %s, heaps %zu, cycles %zu, pauses %zu, total pause %s ms, "
             "longest pause %s ms, peak heap %s MiB",
             *modes ? modes : "unknown", AO_load(&summary->heaps), AO_load(&summary->cycles),
             AO_load(&summary->pauses),
             jdi_decimal(AO_load(&summary->pause_total_ns), JDI_MILLISECOND, 2).text,
             jdi_decimal(AO_load(&summary->pause_max_ns), JDI_MILLISECOND, 2).text,
             jdi_decimal(AO_load(&summary->peak_bytes), JDI_MIB, 1).text);
}

/* Takes a signal's default action, whatever this process inherited. Returns after a stop. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static bool is_terminal_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

struct witness {
    pid_t pid;
    int socket;
    int changes; /* readable while SIGCHLD is pending */
};

/* Answers for each signal that it is told of whether the same one is pending here. */
static _Noreturn void bear_witness(int socket, char **arguments)
{
    /* Whoever signals jackdaw-run by its name must not hit this process too. */
    prctl(PR_SET_NAME, "signal-witness");
    for (char **argument = arguments; *argument; argument++)
        memset(*argument, 0, strlen(*argument));
    for (siginfo_t asked, own; read(socket, &asked, sizeof asked) == sizeof asked;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, asked.si_signo);
        bool same = false;
        while (!same && sigtimedwait(&one, &own, &(struct timespec){0}) > 0)
            same = own.si_code == asked.si_code && own.si_pid == asked.si_pid;
        send(socket, &same, sizeof same, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

/* It inherits a mask that blocks every signal, and ends when its socket closes. */
static struct witness start_witness(char **arguments)
{
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 ? fork() : -1;
    if (pid < 0)
        fail("cannot start a process: %m");
    close(ends[pid == 0]);
    if (pid == 0)
        bear_witness(ends[0], arguments);
    sigset_t child_changed;
    sigemptyset(&child_changed);
    sigaddset(&child_changed, SIGCHLD);
    int changes = signalfd(-1, &child_changed, SFD_NONBLOCK);
    if (changes < 0)
        fail("cannot watch for signals: %m");
    return (struct witness){pid, ends[1], changes};
}

/* If the group is stopped and only this process resumed, the witness may stop at any time before
 * it answers. This takes the kernel's SIGCHLD for the program too, so waitpid must follow. */
static void await_answer(struct witness witness)
{
    struct pollfd sources[] = {{witness.socket, POLLIN, 0}, {witness.changes, POLLIN, 0}};
    bool sent_by_someone = false;
    while (!sources[0].revents) {
        struct signalfd_siginfo change;
        if (read(witness.changes, &change, sizeof change) > 0)
            sent_by_someone |= change.ssi_code <= 0;
        siginfo_t stopped = {0};
        waitid(P_PID, (id_t)witness.pid, &stopped, WSTOPPED | WNOHANG);
        if (stopped.si_pid)
            kill(witness.pid, SIGCONT);
        poll(sources, 2, -1);
    }
    if (sent_by_someone)
        raise(SIGCHLD);
}

/* Linux signals the members of a group youngest first, so the witness has its copy by now. */
static bool sent_to_group(struct witness witness, const siginfo_t *info)
{
    if (send(witness.socket, info, sizeof *info, MSG_NOSIGNAL) != sizeof *info)
        return false;
    await_answer(witness);
    bool same = false;
    return read(witness.socket, &same, sizeof same) == sizeof same && same;
}

/* Not if the kernel speaks of a child, if the program has got the signal too, or if it sent it. */
static bool must_pass_on(const siginfo_t *info, pid_t child, struct witness witness)
{
    if (info->si_signo == SIGCHLD && info->si_code > 0)
        return false;
    if (sent_to_group(witness, info) && getpgid(child) == getpgrp())
        return false;
    return info->si_code > 0 || info->si_pid != child;
}

/* Passes on the signals in `all`, which are blocked, and returns the child's final status. */
static int attend(pid_t child, struct witness witness, const sigset_t *all)
{
    for (bool stop_asked = false;;) {
        siginfo_t info;
        int number = sigwaitinfo(all, &info), status;
        stop_asked = is_terminal_stop(number) || (stop_asked && number != SIGCONT);
        if (number < 0 || !must_pass_on(&info, child, witness))
            number = 0;
        if (number && info.si_code == SI_QUEUE)
            sigqueue(child, number, info.si_value);
        else if (number)
            kill(child, number);

        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        /* The shell must see the job stop. Whoever stops the program alone resumes it alone. */
        if (stop_asked || WSTOPSIG(status) != SIGSTOP)
            suffer(WSTOPSIG(status));
    }
}

/* So that a pipe closes when the program closes it. This process's own descriptors are the ones
 * that close on exec, since no such one can have been inherited. Files stay open, because a lock
 * that the caller took for the program belongs to this process, and would end. */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        fail("cannot list its descriptors in /proc: %m");
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        struct stat status;
        if (*entry->d_name != '.' && number != STDERR_FILENO && fcntl(number, F_GETFD) == 0 &&
            fstat(number, &status) == 0 && !S_ISREG(status.st_mode))
            close(number);
    }
    closedir(folder);
}

static int run_with_summary(char **arguments, char **command)
{
    struct jdi_summary *summary = share_summary();
    sigset_t all, inherited_mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &inherited_mask);
    sighandler_t inherited_action = signal(SIGCHLD, SIG_DFL); /* ignoring it discards the status */
    int gate[2]; /* holds the program back until the witness is there */
    pid_t parent = getpid(), child = pipe2(gate, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        fail("cannot start a process: %m");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one fatal signal that cannot be passed on */
        close(gate[1]);
        if (read(gate[0], &(char){0}, 1) != 1 || getppid() != parent)
            raise(SIGKILL);
        signal(SIGCHLD, inherited_action);
        sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
        int failure = become(command);
        summary->magic = 0; /* nothing ran, so there is nothing to sum up */
        _exit(failure);
    }
    close_inherited();
    struct witness witness = start_witness(arguments);
    if (write(gate[1], "", 1) != 1)
        fail("cannot start the program: %m");
    close(gate[0]);
    close(gate[1]);

    int status = attend(child, witness, &all);
    kill(witness.pid, SIGKILL);
    waitpid(witness.pid, NULL, 0);
    if (summary->magic)
        print_summary(summary, command[0]);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0); /* a second core file could replace the program's */
    suffer(WTERMSIG(status));
    return 128 + WTERMSIG(status); /* the first process of a container cannot signal itself */
}

static void read_options(struct jdi_options *options, const char *list, const char *source)
{
    if (jdi_options_apply(options, list, source) != 0)
        fail("%s", jdi_error_text());
}

/* A relative name must mean the same file to a descendant that starts in another folder. */
static void anchor_file(const char *key, const char *name)
{
    char path[PATH_MAX], item[PATH_MAX + 32];
    jdi_path_anchor(path, name);
    char quote = strchr(path, '"') ? '\'' : '"';
    if (strcmp(path, name) == 0)
        return;
    if (strchr(path, quote)) {
        jdi_warn("%s: no option can hold both sorts of quote in \"%.300s\", so each process takes "
                 "the name from its own folder",
                 key, path);
        return;
    }
    snprintf(item, sizeof item, "%s=%c%s%c", key, quote, path, quote);
    set_joined(OPTIONS, getenv(OPTIONS), ",", item);
}

int main(int count, char **arguments)
{
    static const struct option flags[] = {
        {"options", required_argument, NULL, 'o'}, {"summary", no_argument, NULL, 's'},
        {"preload", no_argument, NULL, 'p'},       {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},       {0}};
    static struct jdi_options options;
    bool summary = false, preload = false;
    for (int flag; (flag = getopt_long(count, arguments, "+o:sphV", flags, NULL)) != -1;) {
        switch (flag) {
        case 'o':
            read_options(&options, optarg, "--options");
            set_joined(OPTIONS, getenv(OPTIONS), ",", optarg);
            break;
        case 's':
            summary = true;
            break;
        case 'p':
            preload = true;
            break;
        case 'h':
            fputs(usage, stdout);
            jdi_options_print(stdout);
            exit_after_printing();
        case 'V':
            puts("jackdaw-run (Jackdaw) " PACKAGE_VERSION);
            exit_after_printing();
        default:
            fail("see jackdaw-run --help");
        }
    }
    read_options(&options, getenv(OPTIONS), OPTIONS);
    if (optind >= count && options.help) {
        jdi_options_print(stdout);
        exit_after_printing();
    }
    if (optind >= count)
        fail("name a program to run; see jackdaw-run --help");
    anchor_file("trace", options.trace);
    anchor_file("stats", options.stats);
    anchor_file("snapshot", options.snapshot);
    anchor_file("profile", options.profile);
    use_library(preload);
    return summary ? run_with_summary(arguments, arguments + optind) : become(arguments + optind);
}
