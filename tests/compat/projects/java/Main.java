import java.net.*;
import java.nio.file.*;

class Main {
    public static void main(String[] arguments) throws Exception {
        var watcher = FileSystems.getDefault().newWatchService();
        Path.of(".").register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
        Files.writeString(Path.of("note"), "from a child, over TCP\n");
        var event = watcher.take().pollEvents().get(0);
        System.out.println(event.kind() + " " + event.context());

        var server = new ServerSocket(0);
        try (var client = new Socket("localhost", server.getLocalPort())) {
            new ProcessBuilder("cat", "note").start().getInputStream().transferTo(client.getOutputStream());
        }
        server.accept().getInputStream().transferTo(System.out);
    }
}
