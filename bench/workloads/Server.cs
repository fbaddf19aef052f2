// The same service as server.c. It sleeps through libc, as Thread.Sleep counts in milliseconds.
using System;
using System.Runtime.InteropServices;
using System.Threading;

static partial class Workloads {
    const int Accounts = 100000, AccountDepth = 5, DocumentDepth = 9, Seconds = 5;
    const int ClockMonotonic = 1, TimerAbstime = 1, SetTimerSlack = 29;
    const long NsPerSecond = 1000000000;

    struct Timespec { public long Seconds, Ns; }

    [DllImport("libc")] static extern int clock_gettime(int clock, out Timespec time);
    [DllImport("libc")] static extern int clock_nanosleep(int clock, int flags, ref Timespec time, IntPtr left);
    [DllImport("libc")] static extern int prctl(int option, long value, long third, long fourth, long fifth);

    static long NowNs() {
        Timespec now;
        clock_gettime(ClockMonotonic, out now);
        return now.Seconds * NsPerSecond + now.Ns;
    }

    static void SleepUntil(long due) {
        var time = new Timespec { Seconds = due / NsPerSecond, Ns = due % NsPerSecond };
        while (clock_nanosleep(ClockMonotonic, TimerAbstime, ref time, IntPtr.Zero) != 0) continue;
    }

    static Node BuildWeighted(int depth) {
        if (depth == 0) return new Node { Tag = 1, Depth = 1 };
        Node left = BuildWeighted(depth - 1), right = BuildWeighted(depth - 1);
        return new Node { Left = left, Right = right, Tag = 2 * depth + 1, Depth = 1 };
    }

    static long Weigh(Node n) => n == null ? 0 : n.Tag + Weigh(n.Left) + Weigh(n.Right);

    static long Answer(Node[] accounts, int threads, int rank, ref ulong state) {
        Node document = BuildWeighted(DocumentDepth);
        long sum = 0;
        for (int i = 0; i < 8; i++) {
            int slot = NextRandom(ref state) % (Accounts / threads) * threads + rank;
            sum += Weigh(accounts[slot]);
            if (i % 2 == 1) accounts[slot] = BuildWeighted(AccountDepth);
        }
        return sum + Weigh(document);
    }

    static void Server(int threads, int rate) {
        int each = rate * Seconds / threads, n = each * threads;
        var us = NewSamples(n);
        var accounts = new Node[Accounts];
        for (int i = 0; i < Accounts; i++) accounts[i] = BuildWeighted(AccountDepth);

        long checksum = 0, periodNs = NsPerSecond / rate, firstDue = NowNs() + 50000000;
        var serving = new Thread[threads];
        for (int t = 0; t < threads; t++) {
            int rank = t;
            serving[t] = new Thread(() => {
                prctl(SetTimerSlack, 1, 0, 0, 0);
                ulong state = (ulong)rank + 1;
                long sum = 0;
                for (int i = 0; i < each; i++) {
                    long due = firstDue + (i * threads + rank) * periodNs;
                    SleepUntil(due);
                    sum += Answer(accounts, threads, rank, ref state);
                    us[rank * each + i] = (NowNs() - due) / 1e3f;
                }
                Interlocked.Add(ref checksum, sum);
            });
            serving[t].Start();
        }
        foreach (Thread thread in serving) thread.Join();
        double wallMs = (NowNs() - firstDue) / 1e6;

        Array.Sort(us);
        Console.Write($"workload=server threads={threads} checksum={checksum} wall_ms={wallMs:F1}");
        Console.Write($" p50_us={us[n / 2]:F1} p90_us={us[n - 1 - n / 10]:F1} p99_us={us[n - 1 - n / 100]:F1}");
        PrintLatency(us);
    }
}
