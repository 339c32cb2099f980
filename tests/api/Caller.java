import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;

/** Posts a body to a URL with Java's default client, whole and chunked, and prints the replies. */
public class Caller {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var body = arguments[1].getBytes();
        var whole = BodyPublishers.ofByteArray(body);
        var chunked = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body));
        for (var publisher : List.of(whole, chunked, whole)) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(publisher).build();
            var reply = client.send(request, BodyHandlers.ofString());
            System.out.println(reply.statusCode() + " " + reply.body());
        }
    }
}
